"""A comparison as the HTTP API takes it. It names files by hash, so it can name no path of the server."""

from pathlib import Path

from pydantic import ConfigDict, Field

from core.comparisons import storage
from core.comparisons.changes import MAX_NAME_LENGTH
from core.comparisons.create import Request, create, with_defaults_from
from core.comparisons.imported import ResultFile
from core.errors import Refused
from core.home import Home
from core.records import Comparison, Hash, Options, View, checked
from core.tensors.tolerances import TensorTolerance
from runners.records import Record

MAX_PART_BYTES = 255
MAX_PATH_LENGTH = 1024


class Body(Record):
    """A misspelt field must not pass for a default."""

    model_config = ConfigDict(extra="forbid")


class Upload(Body):
    name: str
    sha256: Hash


class InputUpload(Upload):
    input: str | None = None


class ResultUpload(Upload):
    label: str
    log: Upload | None = None


class Submission(Body):
    model: Upload
    weights: tuple[Upload, ...] = ()
    """Named by their paths relative to the model."""
    pictures: tuple[Upload, ...] = ()
    inputs: tuple[InputUpload, ...] = ()
    results: tuple[ResultUpload, ...] = ()
    runners: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    gpus: tuple[str, ...] = ()
    preset: str | None = None
    preprocess: dict[str, object] = {}
    threshold: float | None = None
    layout: str | None = None
    labels: tuple[str, ...] | None = None
    tolerance: TensorTolerance | None = None
    timeout_s: float | None = None
    require_gpu: bool = False
    rebuild: bool = False
    like: str | None = None
    name: str | None = Field(None, max_length=MAX_NAME_LENGTH)


def _place(home: Home, upload: Upload, folder: Path) -> Path:
    parts = upload.name.removeprefix("./").split("/")
    plain = all(part not in ("", ".", "..") and len(part.encode()) <= MAX_PART_BYTES for part in parts)
    if not plain or "\0" in upload.name or len(upload.name) > MAX_PATH_LENGTH:
        raise Refused(f"A file's name must be relative, such as model.onnx or weights/0.bin, and is {upload.name!r}.")
    if not home.files.has(upload.sha256):
        raise Refused(f"{upload.name} has not been uploaded. Send it first with PUT /api/files/{upload.sha256}.")
    target = folder.joinpath(*parts)
    if target.exists() or any(parent.is_file() for parent in target.parents):
        raise Refused(f"Two of the model's files claim the name {upload.name}.")
    return home.files.place(upload.sha256, target)


def submit(home: Home, given: Submission) -> Comparison:
    view = checked(View, threshold=given.threshold, layout=given.layout, labels=given.labels, tolerance=given.tolerance)
    with home.scratch() as scratch:

        def picture(index: int, upload: Upload) -> Path:
            # A picture keeps the folders in its name only when it is found inside a folder.
            path = _place(home, upload, folder := scratch / f"picture-{index}")
            return path if path.parent == folder else folder

        def result(index: int, upload: ResultUpload) -> ResultFile:
            log = _place(home, upload.log, scratch / f"log-{index}") if upload.log else None
            return ResultFile(upload.label, _place(home, upload, scratch / f"result-{index}"), log)

        model = _place(home, given.model, scratch / "model")
        for upload in given.weights:
            _place(home, upload, model.parent)
        request = Request(
            model=model,
            pictures=[picture(*item) for item in enumerate(given.pictures)],
            tensors=[(one.input, _place(home, one, scratch / f"input-{at}")) for at, one in enumerate(given.inputs)],
            results=[result(*item) for item in enumerate(given.results)],
            runners=given.runners,
            flag_sets=given.flags,
            gpus=given.gpus,
            preset=given.preset,
            preprocessing=given.preprocess,
            view=view,
            options=checked(Options, timeout_s=given.timeout_s, require_gpu=given.require_gpu),
            name=given.name,
            rebuild=given.rebuild,
        )
        return create(home, with_defaults_from(request, storage.load(home, given.like)) if given.like else request)
