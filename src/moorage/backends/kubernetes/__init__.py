"""Kubernetes, through its API server alone."""
