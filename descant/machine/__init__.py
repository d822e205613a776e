"""The TABLA machine: its programs, a simulator of its Verilog, and a scheduler for it."""
