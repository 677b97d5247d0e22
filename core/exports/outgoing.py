"""Tells the owner what an export or a link holds. Dialogs and commands all say it in these words."""

from dataclasses import dataclass
from typing import Literal

from core.home import Home
from core.records import Comparison
from core.wording import counted, size_text

Way = Literal["link", "bundle", "html", "issue", "csv"]
BEST_EFFORT = "trtdiff finds paths, hosts and secrets by their patterns, and can miss some."


@dataclass(frozen=True)
class Outgoing:
    included: list[str]
    left_out: list[str]
    warnings: list[str]

    def lines(self) -> list[str]:
        parts = [f"  shows  {part}" for part in self.included] + [f"  hides  {part}" for part in self.left_out]
        return [*parts, *self.warnings, BEST_EFFORT]


def has_model(home: Home, comparison: Comparison) -> bool:
    """Whether the model or script is here. An imported comparison may have come without it."""
    subject = comparison.model.files if comparison.model else comparison.script
    return subject is not None and home.files.has(subject.file)


def has_inputs(home: Home, comparison: Comparison) -> bool:
    return any(home.files.has(sha) for sample in comparison.inputs.samples[:1] for sha in sample.tensors.values())


def outgoing(home: Home, comparison: Comparison, way: Way, *, with_model: bool, with_pictures: bool) -> Outgoing:
    has_files = way in ("link", "bundle")
    model_here, inputs_here = has_model(home, comparison), has_inputs(home, comparison)
    with_model, with_pictures = with_model and model_here and has_files, with_pictures and inputs_here
    absent = ", which this comparison does not have"
    logs = "Logs, versions, GPU and driver" if has_files else "Error messages and parts of logs, versions and GPU"
    parts = [
        (f"The verdicts of {counted(len(comparison.matrix), 'cell')}, with their labels and flags", True),
        (logs, True),
    ]
    if comparison.script:
        parts.append((f"The name {comparison.name}", True))
        parts.append((f"The script {comparison.script.name}{absent * (not model_here)}", with_model))
    if model := comparison.model:
        parts.append(("The names of the model, its exporter, tensors, layers and classes", True))
        parts.append(("Output tensors", has_files))
        whole = f"The model {model.name} with its weights and metadata ({size_text(model.size_bytes)})"
        parts.append((whole + absent * (not model_here), with_model))
        if comparison.options.calibrations:
            parts.append(("The INT8 calibration caches", with_model))
        if reference := comparison.reference_model:
            parts.append((f"The name of the reference model, {reference.name}", True))
            parts.append((f"The reference model itself ({size_text(reference.size_bytes)})", with_model))
        if comparison.annotations:
            parts.append(("mAP, and the names of the annotations and their classes", True))
            parts.append(("The annotated boxes", False))
        parts += _inputs(comparison, way, with_model, with_pictures, absent * (not inputs_here))
    for conclusion in comparison.conclusions:
        if conclusion.model:
            kind = "anonymous" if conclusion.anonymous else "derived"
            sent = with_model or (has_files and conclusion.anonymous)
            parts.append((f"The {kind} model from {conclusion.kind}", sent))
    parts.append(("Host names, user paths, e-mail addresses and secrets in logs; other comparisons", False))

    warnings = _model_warnings(comparison) if with_model else []
    if not comparison.finished:
        after = "The link shows them as they are now" if way == "link" else "The export shows them as cancelled"
        warnings.append(f"Some cells have not finished. {after}.")
    return Outgoing([part for part, sent in parts if sent], [part for part, sent in parts if not sent], warnings)


def _inputs(
    comparison: Comparison, way: Way, with_model: bool, with_pictures: bool, absent: str
) -> list[tuple[str, bool]]:
    inputs, has_files = comparison.inputs, way in ("link", "bundle")
    if not inputs.pictures:
        # Inputs that trtdiff made up say nothing about the user, and go wherever the model can be downloaded.
        made_up = "file" not in inputs.origins.values()
        sent = has_files and not absent and (with_pictures or (with_model and made_up))
        return [(f"The input tensors{absent}", sent)]
    count = len(inputs.pictures)
    if has_files:
        return [(f"The pictures ({count:,}), their file names and the input tensors{absent}", with_pictures)]
    return [
        (f"The pictures{absent}", with_pictures and way == "html"),
        ("The pictures' file names", with_pictures),
    ]


def _model_warnings(comparison: Comparison) -> list[str]:
    """Warn of private details in the model or the script, since those go out unchanged."""
    if comparison.script:
        return ["The script goes out unchanged. Check it for paths, host names and secrets."]
    if comparison.model and (paths := comparison.model.info.paths_in_docs):
        return [f"The model goes out unchanged, and its doc strings or metadata hold paths: {', '.join(paths)}"]
    return []
