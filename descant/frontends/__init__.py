"""Ways to get a model into IR."""
