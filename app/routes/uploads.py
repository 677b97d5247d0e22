"""Uploads, which are written to disk as they arrive."""

import hashlib
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from app.current import current_home
from app.routes.comparisons import comparison_reply
from core.errors import NotFound, Refused
from core.store.files import HASH
from core.wording import size_text

WRITE_BYTES = 4 << 20


async def _receive(request: Request, path: Path) -> str:
    """Write the request's body to a file, and return its hash."""
    limit_bytes = current_home().settings.access.max_upload_mb << 20
    too_large = HTTPException(413, f"The file is over this server's {size_text(limit_bytes)} (access.max_upload_mb).")
    if int(request.headers.get("content-length", 0)) > limit_bytes:
        raise too_large
    hashed, pending = hashlib.sha256(), bytearray()
    with path.open("wb") as file:

        def write() -> None:
            hashed.update(pending)
            file.write(pending)
            pending.clear()

        async for chunk in request.stream():
            pending.extend(chunk)
            if file.tell() + len(pending) > limit_bytes:
                raise too_large
            if len(pending) >= WRITE_BYTES:
                await run_in_threadpool(write)
        await run_in_threadpool(write)
    return hashed.hexdigest()


def _has(request: Request) -> Response:
    sha = request.path_params["sha256"]
    if not current_home().files.is_whole(sha):
        raise NotFound(f"The file {sha} has not been uploaded.")
    return JSONResponse({"sha256": sha})


async def _put(request: Request) -> Response:
    home, sha = current_home(), request.path_params["sha256"]
    if not HASH.fullmatch(sha):
        raise Refused(f"A file is sent under its SHA-256, as 64 lower-case hex digits, and not as {sha}.")
    with home.scratch() as scratch:
        if (found := await _receive(request, scratch / "upload")) != sha:
            raise Refused(f"The file's SHA-256 is {found}, and not {sha}. Send it again.")
        await run_in_threadpool(home.files.put, scratch / "upload", move=True)
    return JSONResponse({"sha256": sha}, 201)


async def _import(request: Request) -> Response:
    from core.exports.importing import import_bundle

    home = current_home()
    with home.scratch() as scratch:
        await _receive(request, bundle := scratch / "bundle.zip")
        return await run_in_threadpool(lambda: comparison_reply(request, import_bundle(home, bundle), 201))


ROUTES = [
    Route("/api/files/{sha256}", _has),
    Route("/api/files/{sha256}", _put, methods=["PUT"]),
    Route("/api/import", _import, methods=["POST"]),
]
