"""Machines that run our agent."""
