"""The web console: its files, and the port that serves them."""
