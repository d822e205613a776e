"""Reverse-mode differentiation, the optimisers, and the pass that makes a training step."""
