"""Why a request is turned down. The messages are for users."""


class Refused(Exception):
    pass


class NotFound(Refused):
    pass


class Forbidden(Refused):
    pass


class AlreadyExists(Refused):
    pass
