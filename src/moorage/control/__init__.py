"""Turns decisions into commits, and commits into effects."""
