"""Reads requests within limits, and turns refusals into replies: JSON with one message, or a page for a browser."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import jinja2
from pydantic import ValidationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import Scope

from core.errors import NotFound, Refused
from core.wording import size_text
from runners.records import Record

MAX_JSON_BYTES = 4 << 20
PAGE_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
R = TypeVar("R", bound=Record)
_LOADER = jinja2.FileSystemLoader([Path(__file__).parent, Path(__file__).parent.parent])
PAGE = jinja2.Environment(loader=_LOADER, autoescape=True).get_template("page.html")


def page_reply(status: int, **values: Any) -> Response:
    """Return a self-contained page, since the visitor may not be allowed to load anything else."""
    return HTMLResponse(PAGE.render(values), status, {"Content-Security-Policy": PAGE_POLICY})


def wants_page(scope: Scope) -> bool:
    return scope.get("method") == "GET" and "text/html" in Headers(scope=scope).get("accept", "")


def error_reply(scope: Scope, status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    if wants_page(scope):
        return page_reply(status, title="Not available", message=message)
    return JSONResponse({"error": message}, status, headers)


def _on_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return error_reply(request.scope, error.status_code, error.detail, error.headers)
    if isinstance(error, Refused):
        return error_reply(request.scope, 404 if isinstance(error, NotFound) else 400, str(error))
    if isinstance(error, ClientDisconnect):
        return error_reply(request.scope, 400, "The request ended early.")
    if isinstance(error, OSError):
        return error_reply(request.scope, 500, f"The server could not read or write its files: {error.strerror}.")
    return error_reply(request.scope, 500, "The server failed. Its log says why.")


ERROR_HANDLERS: dict[Any, Any] = dict.fromkeys(
    (HTTPException, Refused, ClientDisconnect, OSError, Exception), _on_error
)


async def small_body(request: Request, limit_bytes: int) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit_bytes:
            raise HTTPException(413, f"The request is larger than the limit of {size_text(limit_bytes)}.")
    return bytes(body)


def _refusal(error: ValidationError) -> Refused:
    first = error.errors()[0]
    problem = "there is no such field" if first["type"] == "extra_forbidden" else first["msg"]
    return Refused(f"{'.'.join(map(str, first['loc'])) or 'The request'}: {problem}.")


async def body_as(kind: type[R], request: Request) -> R:
    try:
        return kind.model_validate_json(await small_body(request, MAX_JSON_BYTES) or b"{}")
    except ValidationError as error:
        raise _refusal(error) from error


def query_as(kind: type[R], request: Request) -> R:
    try:
        return kind.model_validate(dict(request.query_params))
    except ValidationError as error:
        raise _refusal(error) from error
