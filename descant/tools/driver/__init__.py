"""The parts of `descant-opt`."""
