"""Our exceptions, as the error replies that dstack's client understands."""

from collections.abc import Iterable
from itertools import dropwhile

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from moorage.control.errors import AlreadyExists, Forbidden, NotFound, Refused
from moorage.spec.errors import Problem, SpecError, show
from moorage.spec.validation import problems_from
from moorage.store.errors import StoreError
from moorage.wire.errors import FORBIDDEN, NOT_FOUND, FieldProblem, Refusal

_CODES = {NotFound: NOT_FOUND, AlreadyExists: "resource_exists"}


def refusal(status: int, message: str, code: str = "error") -> Response:
    return JSONResponse(Refusal(detail=[{"msg": message, "code": code}]), status)


def handle_refusals(app: FastAPI) -> None:
    @app.exception_handler(Refused)
    async def refused(_: Request, error: Refused) -> Response:
        return refusal(400, str(error), _CODES.get(type(error), "error"))

    @app.exception_handler(Forbidden)
    async def forbidden(_: Request, error: Forbidden) -> Response:
        return refusal(403, str(error), FORBIDDEN)

    @app.exception_handler(SpecError)
    async def inadmissible(_: Request, error: SpecError) -> Response:
        detail = Refusal(detail=[{"msg": str(error), "code": "error"}])
        return JSONResponse(detail | {"problems": _field_problems(error.problems)}, 400)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        # FastAPI's own reply quotes the input, which may hold secrets.
        problems = problems_from(error.errors())
        detail = [{"loc": p.path, "msg": p.message, "type": "value_error"} for p in problems]
        of_configuration = (
            Problem(tuple(dropwhile(lambda step: step != "configuration", p.path))[1:], p.message)
            for p in problems
            if "configuration" in p.path
        )
        return JSONResponse({"detail": detail, "problems": _field_problems(of_configuration)}, 422)

    @app.exception_handler(HTTPException)
    async def by_status(request: Request, error: HTTPException) -> Response:
        if error.status_code in (404, 405):
            route = show(f"{request.method} {request.scope['path']}")
            # Only with 400 does dstack's client print our words.
            is_lacking = error.status_code == 404 and request.scope["path"].startswith("/api/")
            return refusal(
                400 if is_lacking else error.status_code, f"Moorage has no route {route}."
            )
        return refusal(error.status_code, error.detail)

    @app.exception_handler(StoreError)
    @app.exception_handler(OSError)
    async def unavailable(_: Request, error: Exception) -> Response:
        return refusal(503, f"The server cannot use its storage: {error}")


def _field_problems(problems: Iterable[Problem]) -> list[FieldProblem]:
    return [{"path": list(problem.path), "message": problem.message} for problem in problems]
