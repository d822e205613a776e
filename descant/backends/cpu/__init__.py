"""Machine code for the host, through llvmlite. `docs/cpu.md` describes it."""
