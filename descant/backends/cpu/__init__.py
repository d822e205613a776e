"""Machine code for the host, through llvmlite. `docs/guides/cpu.md` describes it."""
