"""Training a model from files: the loop, its samples and its checkpoints."""
