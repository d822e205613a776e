"""From a float program in index notation to integers with a binary point."""
