"""Finding the layer, or the pass, that changed a result. See `docs/guides/debugging.md`."""
