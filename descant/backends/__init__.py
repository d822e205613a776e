"""Ways to run a model, and to write it for other tools."""
