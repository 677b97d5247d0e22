"""`compare --server`: runs a comparison on another machine, through its HTTP API."""

import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import httpx
import typer
from pydantic import TypeAdapter, ValidationError

from app.cli.results import interruptible, live_matrix, print_text
from app.cli.terminal import print_json, say
from core.accuracy.yolo import pack_yolo
from core.comparisons.changes import MAX_NAME_LENGTH
from core.comparisons.request import Choices, Request
from core.comparisons.submission import InputUpload, LogUpload, ResultUpload, Submission, Upload
from core.errors import Refused
from core.inputs.pictures import find_pictures
from core.inputs.result_folders import pack
from core.inputs.sample_files import without_folders
from core.models.inspect import inspect_model
from core.sharing.address import checked_url
from core.store.files import hash_file
from core.user_files import open_file
from core.verdicts.records import Judged
from core.wording import size_text

POLL_S = 0.5
OUTAGE_S = 120
"""Jobs continue when the server restarts, so the client waits this long for it to come back."""
TIMEOUT = httpx.Timeout(900, connect=10)
CHUNK_BYTES = 1 << 20
ANNOUNCED_BYTES = 50 << 20


class Unreachable(Refused):
    """There was no answer, or only an error from a proxy in front of the server."""


class Server:
    def __init__(self, url: str, token: str | None) -> None:
        self.url = checked_url(url, "--server")
        if token and not (token.isascii() and token.isprintable()):
            raise Refused("TRTDIFF_TOKEN has characters that are not valid. Run trtdiff token on the server to get it.")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.http = httpx.Client(base_url=f"{self.url}/api/", headers=headers, timeout=TIMEOUT)

    def send(self, method: str, path: str, **content: Any) -> httpx.Response:
        try:
            reply = self.http.request(method, path, **content)
        except httpx.HTTPError as error:
            raise Unreachable(f"Cannot reach {self.url}: {error or type(error).__name__}.") from error
        if reply.status_code == 401:
            raise Refused(f"{self.url} needs its access token in TRTDIFF_TOKEN. Run trtdiff token there to get it.")
        if "json" not in reply.headers.get("content-type", ""):
            kind = Unreachable if reply.is_server_error else Refused
            raise kind(f"{self.url} answered {reply.status_code} {reply.reason_phrase}, which is not a trtdiff reply.")
        if reply.is_error and method != "HEAD":
            raise Refused(reply.json().get("error") or f"{self.url} answered {reply.status_code}.")
        return reply

    def upload(self, path: Path, name: str | None = None) -> Upload:
        """Send a file, unless the server has it already."""
        with open_file(path, name) as file:
            sha, size = hash_file(path), path.stat().st_size
            if self.send("HEAD", f"files/{sha}").is_error:
                if size >= ANNOUNCED_BYTES:
                    say(f"Uploading {name or path.name} ({size_text(size)}).")
                chunks = iter(lambda: file.read(CHUNK_BYTES), b"")
                self.send("PUT", f"files/{sha}", content=chunks, headers={"Content-Length": str(size)})
        return Upload(name=name or path.name, sha256=sha)

    def judged(self, comparison_id: str) -> Judged:
        try:
            return TypeAdapter(Judged).validate_json(self.send("GET", f"comparisons/{comparison_id}/judged").content)
        except ValidationError as error:
            raise Refused(f"{self.url} runs another release of trtdiff. Install that one, or use --json.") from error

    def wait(self, comparison_id: str) -> None:
        answered_at = time.monotonic()
        with live_matrix() as show:
            while True:
                try:
                    if self.send("GET", f"comparisons/{comparison_id}").json()["finished"]:
                        return
                    answered_at = time.monotonic()
                except Unreachable:
                    if time.monotonic() - answered_at > OUTAGE_S:
                        raise
                else:
                    with suppress(Refused):
                        show(lambda: self.judged(comparison_id))
                time.sleep(POLL_S)


def _upload_weights(server: Server, model: Path | None) -> tuple[Upload, ...]:
    if model is None or model.suffix.lower() == ".zip":
        return ()
    return tuple(server.upload(model.parent / location, location) for location in inspect_model(model).external_files)


def submission_of(server: Server, request: Request) -> Submission:
    """Upload a request's files."""
    model, reference = request.model, request.reference_model
    assert isinstance(model, Path) and isinstance(reference, Path | None)
    weights, reference_weights = _upload_weights(server, model), _upload_weights(server, reference)
    with tempfile.TemporaryDirectory() as scratch:
        found = find_pictures(request.pictures, Path(scratch)) if request.pictures else []
        pictures = tuple(server.upload(picture.path, picture.name) for picture in found)
        annotations = None
        if isinstance(given := request.annotations, Path):
            sent = pack_yolo(given, Path(scratch, "labels.zip")) if given.is_dir() else given
            annotations = server.upload(sent, given.absolute().name)
        results = []
        for label, path in ((one.label, one.outputs) for one in request.results if one.outputs):
            sent = pack(path, Path(scratch, "results.zip")) if path.is_dir() else path
            results.append(ResultUpload(label=label, **dict(server.upload(sent))))
    tensors = without_folders(request.tensors)
    return Submission(
        model=server.upload(model),
        weights=weights,
        reference_model=server.upload(reference) if reference else None,
        reference_weights=reference_weights,
        pictures=pictures,
        annotations=annotations,
        inputs=tuple(InputUpload(input=name, **dict(server.upload(path))) for name, path in tensors),
        results=tuple(results),
        logs=tuple(LogUpload(label=one.label, **dict(server.upload(one.log))) for one in request.results if one.log),
        **request.replace(name=request.name and request.name[:MAX_NAME_LENGTH]).given_for(Choices),
    )


def compare_on(url: str, request: Request, as_json: bool) -> NoReturn:
    """Upload, wait and print, then exit as a local comparison would."""
    server = Server(url, os.environ.get("TRTDIFF_TOKEN", "").strip())
    server.send("GET", "comparisons", params={"limit": 1})  # Check the address and token before hashing any file.
    body = submission_of(server, request).model_dump(mode="json", exclude_defaults=True)
    with ThreadPoolExecutor(1) as pool:
        # Ctrl-C must not lose the reply, because its id is needed to cancel the comparison.
        starting = pool.submit(lambda: server.send("POST", "comparisons", json=body).json())
        try:
            with interruptible():
                say(f"Running at {starting.result()['url']}")
                server.wait(starting.result()["id"])
        except KeyboardInterrupt:
            say("Cancelling the cells that have not finished.")
            server.send("POST", f"comparisons/{starting.result()['id']}/cancel")
    answer = server.send("GET", f"comparisons/{starting.result()['id']}").json()
    if as_json:
        print_json(answer)
    else:
        print_text(server.judged(answer["id"]), f"It is on the server: {answer['url']}")
    raise typer.Exit(answer["exit_code"])
