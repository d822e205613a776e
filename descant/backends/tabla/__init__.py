"""The TABLA back end: the node table, and its JSON in both directions."""
