"""The parts of training: the backward sweep, optimisers, samples and checkpoints."""
