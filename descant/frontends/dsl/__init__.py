"""Index notation in PolyMath's style: its nodes, their way to `dataflow` IR, and `.srdfg` files."""
