"""Runs, attempts, fleets and instances as frozen values, with their state transitions."""
