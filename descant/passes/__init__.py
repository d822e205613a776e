"""The passes, each in a file of its name."""
