"""TABLA's graph of scalars: the node table, and its JSON in both directions."""
