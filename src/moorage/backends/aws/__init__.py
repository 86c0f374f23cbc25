"""Machines and disks from Amazon EC2."""
