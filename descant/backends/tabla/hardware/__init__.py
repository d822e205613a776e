"""What VeriGOOD's hardware is, and what a program for it holds."""
