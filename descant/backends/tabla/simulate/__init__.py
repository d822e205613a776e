"""Running a program cycle by cycle, as the Verilog would."""
