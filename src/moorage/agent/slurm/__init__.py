"""The agent on a Slurm cluster: on its login node, and inside each allocation."""
