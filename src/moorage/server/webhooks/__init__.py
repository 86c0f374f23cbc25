"""The requests that the server makes of webhooks."""
