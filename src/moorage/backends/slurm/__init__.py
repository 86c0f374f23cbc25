"""Slurm, through an ordinary login on a login node."""
