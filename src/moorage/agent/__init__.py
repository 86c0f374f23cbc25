"""Runs jobs on a host. Standard library only, Python 3.8 or later."""
