"""Changing a model's precision: profiles, the choice of scales, and the passes."""
