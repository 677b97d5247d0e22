"""A comparison as the HTTP API takes it. Files are named by hash, so a client cannot name a path on the server."""

from pathlib import Path

from pydantic import Field

from core.comparisons.changes import MAX_NAME_LENGTH
from core.comparisons.create import create
from core.comparisons.imported import ResultFile
from core.comparisons.request import Choices, Request
from core.errors import Refused
from core.home import Home
from core.records import Comparison, Hash
from runners.records import StrictRecord

MAX_PART_BYTES = 255
MAX_PATH_LENGTH = 1024


class Upload(StrictRecord):
    name: str
    sha256: Hash


class InputUpload(Upload):
    input: str | None = None


class ResultUpload(Upload):
    label: str
    log: Upload | None = None


class LogUpload(Upload):
    label: str


class Submission(Choices):
    model: Upload
    weights: tuple[Upload, ...] = ()
    """Named by their paths relative to the model."""
    reference_model: Upload | None = None
    reference_weights: tuple[Upload, ...] = ()
    pictures: tuple[Upload, ...] = ()
    annotations: Upload | None = None
    """A COCO file, or a zip of YOLO labels."""
    inputs: tuple[InputUpload, ...] = ()
    results: tuple[ResultUpload, ...] = ()
    logs: tuple[LogUpload, ...] = ()
    """Logs that stand alone, or go with the results of the same label."""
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
        raise Refused(f"Two of the model's files have the name {upload.name}.")
    return home.files.place(upload.sha256, target)


def submit(home: Home, given: Submission) -> Comparison:
    with home.scratch() as scratch:

        def picture(index: int, upload: Upload) -> Path:
            # A picture keeps the folders in its name only when it is found inside a folder.
            path = _place(home, upload, folder := scratch / f"picture-{index}")
            return path if path.parent == folder else folder

        def result(index: int, upload: ResultUpload) -> ResultFile:
            return ResultFile(upload.label, _place(home, upload, scratch / f"result-{index}"))

        def log(index: int, upload: LogUpload) -> ResultFile:
            return ResultFile(upload.label, log=_place(home, upload, scratch / f"log-{index}"))

        attached = [LogUpload(label=one.label, **dict(one.log)) for one in given.results if one.log]
        logs = [log(*item) for item in enumerate(dict.fromkeys([*attached, *given.logs]))]

        def model(upload: Upload, weights: tuple[Upload, ...], folder: str) -> Path:
            path = _place(home, upload, scratch / folder)
            for weight in weights:
                _place(home, weight, path.parent)
            return path

        reference = given.reference_model
        request = Request(
            model=model(given.model, given.weights, "model"),
            reference_model=model(reference, given.reference_weights, "reference") if reference else None,
            pictures=tuple(picture(*item) for item in enumerate(given.pictures)),
            annotations=given.annotations and _place(home, given.annotations, scratch / "annotations"),
            tensors=tuple((one.input, _place(home, one, scratch / f"input-{i}")) for i, one in enumerate(given.inputs)),
            results=(*(result(*item) for item in enumerate(given.results)), *logs),
            **given.given_for(Choices),
        )
        return create(home, request)
