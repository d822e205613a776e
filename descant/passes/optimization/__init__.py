"""Passes that stay within a dialect and keep its results."""
