"""The built-in proxy: from a client's request to a replica of a service, and back."""
