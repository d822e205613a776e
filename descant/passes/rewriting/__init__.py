"""What passes change the IR with: patterns, legality checks, and rebuilding a function."""
