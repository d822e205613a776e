"""A bundle: a model's machine code with a C interface, a header for that, and its weights."""
