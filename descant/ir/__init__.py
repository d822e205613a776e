"""What the dialects share: types, constants, index notation, signatures and evaluation."""
