"""How the store fails. The messages are for users."""


class StoreError(Exception):
    """Nothing could be saved or read."""


class DatabaseFailed(StoreError):
    """It may work again later."""


class AnotherLeads(StoreError):
    """Another server is the active one."""


class LeadLost(StoreError):
    """The database has moved on without this server, whose memory of it is now wrong."""
