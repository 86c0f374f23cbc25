"""Moorage finds room for GPU work and runs it."""

__version__ = "0.1.0"
