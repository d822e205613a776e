"""The passes that schedule `dataflow` ops for the CPU."""
