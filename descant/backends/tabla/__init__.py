"""The back end for the TABLA accelerator: its graphs, its programs, and a simulator."""
