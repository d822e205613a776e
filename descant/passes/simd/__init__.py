"""The passes that fit `simd` instructions to a machine: its lanes, memories and pipeline."""
