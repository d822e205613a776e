"""The lowerings from one dialect to the next."""
