"""Settings, wiring and the REST API."""
