"""From a graph of scalars to the instructions of each processing engine."""
