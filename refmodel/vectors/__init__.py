"""Value patterns, recipes, the vector store and exports."""
