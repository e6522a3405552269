"""One module per operator family. Each is imported on first use, and defining an operator registers it."""
