"""Facts about values, which passes ask for and which change nothing."""
