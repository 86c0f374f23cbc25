"""How the store fails."""


class StoreError(Exception):
    """Nothing could be saved or read. The message is for users."""
