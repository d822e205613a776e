"""Cutting a function into parts for several devices. `docs/runtime.md` describes the IR."""
