"""A request's path and query are held to the limits of its body."""

from fastapi import Request
from fastapi.exceptions import RequestValidationError

from moorage.spec.limits import limit_problems


async def check_address(request: Request) -> None:
    parts = {"path": request.path_params, "query": request.query_params.multi_items()}
    if problem := next(limit_problems(parts), None):
        error = {"type": "value_error", "loc": problem.path[:1], "msg": problem.message}
        raise RequestValidationError([error])
