"""Errors, files and arrays. Nothing here knows about the IR."""
