"""The backends in the server's settings."""
