"""The back end `fpga`: a small machine of parallel lanes, as a program and as Verilog."""
