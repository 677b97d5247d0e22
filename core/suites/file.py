"""A suite's TOML file. A model's entry has the options of `compare`, under the same names."""

import difflib
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar

import tomli_w
from pydantic import BeforeValidator, Field, ValidationError

from core.comparisons.deepstream import open_nvinfer
from core.comparisons.imported import ResultFile
from core.errors import Refused
from core.flags.calibration import caches_named_in
from core.inputs.labels import read_labels
from core.inputs.recipes import recipe_for
from core.inputs.result_folders import matching
from core.records import Comparison, own_tolerance
from core.suites.records import Budgets, Suite
from core.user_files import read_text
from runners.records import StrictRecord

MAX_FILE_BYTES = 4 << 20
MAX_MODELS = 100

T = TypeVar("T")
S = TypeVar("S", bound=StrictRecord)
Many = Annotated[tuple[T, ...], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
"""A list, or one value in place of a list."""


def _dotted(table: Mapping[str, object], start: str = "") -> Iterator[tuple[str, object]]:
    """TOML reads a name without quotes, such as trt-10.8 or input.1, as a table within a table."""
    for name, value in table.items():
        yield from _dotted(value, f"{start}{name}.") if isinstance(value, dict) and value else [(start + name, value)]


def _as_table(value: object) -> object:
    """Also take the command line's spelling: ["NAME=FILE", ...]."""
    if isinstance(value, dict):
        return dict(_dotted(value))
    texts = [value] if isinstance(value, str) else value
    if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
        return value
    table: dict[str, list[str]] = {}
    for text in texts:
        name, _, rest = text.partition("=") if "=" in text else ("", "", text)
        table.setdefault(name, []).append(rest)
    return {name: values[0] if len(values) == 1 else values for name, values in table.items()}


Files = Annotated[dict[str, Many[Path]], BeforeValidator(_as_table)]


class Entry(StrictRecord, Budgets):
    """One of the [[models]]."""

    model: Path | None = None
    like: str | None = None
    name: str | None = None
    pictures: Many[Path] = ()
    input: Files = {}
    result: Files = {}
    result_log: Files = {}
    reference_model: Path | None = None
    annotations: Path | None = None
    labels: Path | None = None
    nvinfer: Path | None = None
    flags: Many[str] = ()
    gpu: Many[str] = ()
    preset: str | None = None
    preprocess: Annotated[dict[str, object], BeforeValidator(_as_table)] = {}
    threshold: float | None = None
    layout: str | None = None
    tolerance: Many[float] = Field((), max_length=2)
    timeout: float | None = None
    require_gpu: bool = False
    no_control: bool = False
    rebuild: bool = False

    @property
    def budgets(self) -> Budgets:
        return Budgets(**self.model_dump(include=set(Budgets.model_fields)))

    def request_fields(self, folder: Path) -> dict[str, Any]:
        """Return the fields of a Request, with paths that start from `folder`. Raises Refused for a missing file."""

        def found(path: Path) -> Path:
            if not (whole := folder / path.expanduser()).exists():
                raise Refused(f"{whole} does not exist. Paths start from the folder of the suite's file.")
            return whole

        def optional(path: Path | None) -> Path | None:
            return path and found(path)

        def every(patterns: tuple[Path, ...]) -> list[Path]:
            return [found(path) for pattern in patterns for path in matching(pattern.expanduser(), folder)]

        def named(files: Files) -> list[tuple[str, Path]]:
            return [(name, path) for name, patterns in files.items() for path in every(patterns)]

        results = [ResultFile(label, path) for label, path in named(self.result)]
        model, labels, pictures = optional(self.model), optional(self.labels), every(self.pictures)
        config = None
        if self.nvinfer:
            config, model, pictures, labels = open_nvinfer(found(self.nvinfer), model, pictures, labels)
        match, wrong, *_ = *self.tolerance, None, None
        return {
            **self.model_dump(include={"like", "name", "flags", "require_gpu", "rebuild"}),
            **self.model_dump(include={"preset", "preprocess", "threshold", "layout"}),
            "model": model,
            "reference_model": optional(self.reference_model),
            "annotations": optional(self.annotations),
            "nvinfer": config,
            "pictures": pictures,
            "tensors": [(name or None, path) for name, path in named(self.input)],
            "results": results + [ResultFile(label, log=path) for label, path in named(self.result_log)],
            "labels": labels and read_labels(labels),
            "calibrations": caches_named_in(self.flags, folder),
            "gpus": self.gpu,
            "tolerance": own_tolerance(match, wrong),
            "timeout_s": self.timeout,
            "control": not self.no_control,
        }


class _Top(StrictRecord):
    name: str | None = None
    baseline: str
    candidate: str
    models: list[dict[str, Any]] = Field(min_length=1, max_length=MAX_MODELS)


class Plan(StrictRecord):
    """What a suite's file, or the form in the app, asks for."""

    name: str
    baseline: str
    candidate: str
    entries: tuple[Entry, ...]
    folder: Path = Path()


@contextmanager
def in_model(number: int, called: object) -> Iterator[None]:
    """Say which model a refusal is about."""
    try:
        yield
    except Refused as refusal:
        raise Refused(f"Model {number}{f' ({called})' if called else ''}: {refusal}") from refusal


def read_plan(path: Path) -> Plan:
    try:
        top = _checked(_Top, tomllib.loads(read_text(path, MAX_FILE_BYTES)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Refused(f"{path.name} is not valid TOML: {error}.") from error
    entries = []
    for number, table in enumerate(top.models, 1):
        with in_model(number, table.get("name") or table.get("model")):
            entries.append(_checked(Entry, {key.replace("-", "_"): value for key, value in table.items()}))
    name = top.name or path.stem
    return Plan(name=name, baseline=top.baseline, candidate=top.candidate, entries=entries, folder=path.parent)


def _checked(kind: type[S], table: Mapping[str, Any]) -> S:
    for key in table:
        if key not in kind.model_fields:
            raise Refused(f"The suite's file has an unknown key, {key[:80]}. {_advice(key, kind)}")
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][0])
        if first["type"] == "missing":
            raise Refused(f"The suite's file needs {'a [[models]] table' if key == 'models' else key}.") from error
        raise Refused(f"{key} cannot be {str(first['input'])[:80]}: {first['msg'].lower()}.") from error


def _advice(key: str, kind: type[StrictRecord]) -> str:
    if close := difflib.get_close_matches(key, kind.model_fields, 1, 0.75):
        return f"Did you mean {close[0]}?"
    if key in (_Top if kind is Entry else Entry).model_fields:
        return f"It belongs {'above the first' if kind is Entry else 'under a'} [[models]] line."
    return f"The keys are: {', '.join(kind.model_fields)}."


def file_text(suite: Suite, comparisons: Mapping[str, Comparison]) -> str:
    """Write a file that runs the suite again. `comparisons` has those that still exist, by their ids."""
    parts = [
        "# Run this with trtdiff suite. Each `like` takes a model and its inputs from a comparison in this home.\n"
        "# On another machine, remove it, and use the lines below it with your own paths.\n"
        + tomli_w.dumps({"name": suite.name, "baseline": suite.baseline, "candidate": suite.candidate})
    ]
    for member in suite.members:
        table = {"name": member.name, **member.budgets.model_dump(exclude_none=True)}
        files = ""
        if comparison := comparisons.get(member.comparison_id):
            table |= _settings(comparison)
            files = "".join(f"# {line}\n" for line in tomli_w.dumps(_files(comparison)).split("\n") if line)
        parts.append("[[models]]\n" + tomli_w.dumps(table | {"like": member.comparison_id}) + files)
    return "\n".join(parts)


def _settings(comparison: Comparison) -> dict[str, Any]:
    view, built = comparison.view, [cell for cell in comparison.matrix if cell.role == "cell"]
    settings = {
        "flags": list(dict.fromkeys(cell.flags for cell in built)),
        "gpu": list(dict.fromkeys(cell.gpu for cell in built if cell.gpu)),
        "layout": view.layout,
        "tolerance": view.tolerance and [view.tolerance.match, view.tolerance.wrong],
        "timeout": comparison.options.timeout_s,
    }
    threshold = {"threshold": view.threshold} if comparison.inputs.recipe else {}
    return {key: value for key, value in settings.items() if value} | threshold


def _files(comparison: Comparison) -> dict[str, Any]:
    """trtdiff keeps files' names, and not where they were."""
    inputs = comparison.inputs
    files = {
        "model": comparison.model and comparison.model.name,
        "reference_model": comparison.reference_model and comparison.reference_model.name,
        "pictures": inputs.pictures and "pictures/",
        "input": [f"{name}={name}.npy" for name, origin in inputs.origins.items() if origin == "file"],
        "annotations": comparison.annotations and comparison.annotations.name,
        "labels": comparison.view.labels and "labels.txt",
        "preset": inputs.pictures and inputs.preset,
        "preprocess": inputs.pictures and _changed_steps(comparison),
    }
    return {key: value for key, value in files.items() if value}


def _changed_steps(comparison: Comparison) -> list[str]:
    """Spell the preprocessing that differs from the preset's as --preprocess takes it."""
    model, recipe, preset = comparison.model, comparison.inputs.recipe, comparison.inputs.preset
    if not (model and recipe and preset):
        return []
    usual: dict[str, object] = {}
    with suppress(Refused):  # The preset alone may not fit the model.
        usual = dict(recipe_for(model.info, preset, {}))
    steps = {name: ",".join(map(str, value)) if isinstance(value, tuple) else value for name, value in recipe}
    return [f"{name}={steps[name]}" for name, value in recipe if value != usual.get(name)]
