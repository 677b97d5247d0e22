"""What a user asks for when starting a comparison, from a command, a page or the HTTP API."""

from pathlib import Path
from typing import Any

from core.comparisons.imported import ResultFile
from core.records import TENSORS, Annotations, Comparison, Inputs, Options, StoredModel, View, checked
from core.tensors.tolerances import TensorTolerance
from runners.records import Record, StrictRecord


class Choices(StrictRecord):
    """Every option of a request that is not a file. The field names are those of the HTTP API.

    A field that is named like a field of `View` or `Options` is stored there, with no further code.
    """

    runners: tuple[str, ...] = ()
    """Without these or results, every installed TensorRT runner is used."""
    flags: tuple[str, ...] = ()
    """One flag set for each row. Without any, the default build is used."""
    gpus: tuple[str, ...] = ()
    preset: str | None = None
    preprocess: dict[str, object] = {}
    threshold: float | None = None
    layout: str | None = None
    reference_cell: str | None = None
    """The number or runner of the cell that stands in for ONNX Runtime."""
    labels: tuple[str, ...] | None = None
    tolerance: TensorTolerance | None = None
    timeout_s: float | None = None
    require_gpu: bool = False
    calibrations: dict[str, str] = {}
    """The texts of INT8 calibration caches, by the file names that --calib gives."""
    control: bool = True
    rebuild: bool = False
    nvinfer: str | None = None
    """The text of a DeepStream nvinfer file. It supplies the preprocessing, flags and threshold that are not given."""
    like: str | None = None
    """The id of an earlier comparison. It supplies the inputs, runners, flags and view that are not given."""
    name: str | None = None

    def model_post_init(self, context: Any) -> None:
        """Refuse a value that is out of range at once, before any file is uploaded or read."""
        _ = self.view, self.options

    def given_for(self, record: type[Record]) -> dict[str, Any]:
        """Return the values that were given for the fields of another record."""
        return {name: value for name, value in self if name in record.model_fields and value is not None}

    @property
    def view(self) -> View:
        return checked(View, **self.given_for(View))

    @property
    def options(self) -> Options:
        return checked(Options, **self.given_for(Options))


class Request(Choices):
    """The choices, with the files on this machine that they apply to."""

    model: Path | StoredModel
    reference_model: Path | StoredModel | None = None
    """What the reference runs in place of the model, such as the float original of a quantized copy."""
    pictures: tuple[Path, ...] = ()
    """Files, folders or zips."""
    tensors: tuple[tuple[str | None, Path], ...] = ()
    annotations: Path | Annotations | None = None
    """A COCO file, or a folder or zip of YOLO labels."""
    earlier_inputs: Inputs | None = None
    """The pictures or tensors of an earlier comparison, in place of the two above."""
    results: tuple[ResultFile, ...] = ()
    install: bool = False
    """Install the runners that are missing. The user must have seen their size and licence."""
    parent_id: str | None = None
    debug_tensors: bool = False
    id: str | None = None
    """Set by a caller that must find the comparison again. The default is a new id."""

    def with_defaults_from(self, earlier: Comparison) -> "Request":
        """Fill in what is not given from an earlier comparison, to repeat it on a new release or model."""
        built = [cell for cell in earlier.matrix if cell.role == "cell" and earlier.model]
        reads_tensors = (self.layout or earlier.view.layout) == TENSORS
        return self.replace(
            earlier_inputs=earlier.inputs,
            annotations=self.annotations or (None if reads_tensors else earlier.annotations),
            calibrations=earlier.options.calibrations | self.calibrations,
            runners=self.runners or tuple(dict.fromkeys(cell.runner.id for cell in built)),
            flags=self.flags or tuple(dict.fromkeys(cell.flags for cell in built)),
            **view_choices(earlier.view) | self.given_for(View),
        )


def view_choices(view: View) -> dict[str, Any]:
    """Return a view as choices for another comparison. A cell number would mean nothing there."""
    return {name: value for name, value in view if name != "reference"}


def with_view(comparison: Comparison, **changes: Any) -> Comparison:
    """Return the comparison with another view, which is not stored. None keeps a value. Raises Refused."""
    given = {name: value for name, value in changes.items() if value is not None}
    return comparison.replace(view=checked(View, **dict(comparison.view) | given))
