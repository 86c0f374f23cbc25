"""Runs a job in a container, through the HTTP API of Docker or Podman."""
