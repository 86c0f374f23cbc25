"""How a request fails. The messages are for users."""

from collections.abc import Sequence

from moorage.wire.errors import FieldProblem


class ClientError(Exception):
    pass


class ServerUnreachable(ClientError):
    pass


class Refused(ClientError):
    def __init__(self, message: str, problems: Sequence[FieldProblem] = ()) -> None:
        super().__init__(message)
        self.problems = problems
        """The fields of the configuration that are to blame, if any are."""


class NotFound(Refused):
    pass
