"""The built-in recipes, one module per operator family."""
