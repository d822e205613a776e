"""Cutting a model into parts for several devices."""
