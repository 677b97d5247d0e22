"""The matrix, laid out once for the page, the terminal, the report and the issue text."""

from dataclasses import dataclass
from typing import Literal

from core.cells.controls import is_own_control
from core.records import Cell, Comparison
from core.verdict_order import BAD, UNDECIDED, Verdict
from core.verdicts.flag_names import shown_flags, telling_flags
from core.verdicts.records import CAUSE_NAMES, Judged, Judgement
from core.wording import counted, shortened
from runners.outcome import Observed
from runners.runner import PRODUCT_NAMES

MAX_OUTPUT_NAME = 24
Tone = Literal["good", "drift", "bad", "undecided", "neutral", "pending"]
TONES: dict[Verdict | None, Tone] = {
    **dict.fromkeys(UNDECIDED, "undecided"),
    **dict.fromkeys(BAD, "bad"),
    "drift": "drift",
    "match": "good",
    None: "pending",
}
SIGNS: dict[Verdict | None, str] = {
    **dict.fromkeys(BAD, "✗"),
    "cancelled": "⊘",
    "unavailable": "!",
    "not_applicable": "–",
    "built": "○",
    "inconclusive": "?",
    "drift": "≈",
    "match": "✓",
    None: "…",
}


@dataclass(frozen=True)
class Entry:
    cell: Cell
    sign: str
    word: str
    figures: str
    """Those that matter most: 215 · max 0.937."""
    tone: Tone
    reason: str
    cause: str = ""

    @property
    def detail(self) -> str:
        reused = self.cell.was_reused and self.cell.finished and self.cell.role == "cell"
        return " · ".join(filter(None, [self.figures, self.cause, "reused" * reused]))


@dataclass(frozen=True)
class Column:
    label: str
    note: str


@dataclass(frozen=True)
class Row:
    flags: str
    entries: list[Entry | None]
    name: str = ""
    """A heading that a person chose."""

    @property
    def label(self) -> str:
        return f"{self.name}: {self.flags}" if self.name else self.flags


@dataclass(frozen=True)
class Grid:
    """Flag sets down, runners across. The reference's column comes first, with its entry in the first row."""

    columns: list[Column]
    rows: list[Row]


def row_label(cell: Cell, comparison: Comparison, flags: str | None = None) -> str:
    flags = shown_flags(cell, comparison) if flags is None else flags
    label = flags or ("no arguments" if comparison.script else "default")
    return label + (f" (build {cell.repeat + 1})" if cell.repeat else "")


def cell_name(cell: Cell, comparison: Comparison) -> str:
    """Name a cell away from the matrix: its runner, and its row where there is more than one."""
    several = len({other.row for other in comparison.matrix if other.has_known_flags}) > 1
    flags = telling_flags(cell, comparison)
    row = row_label(cell, comparison, flags) if cell.has_known_flags and (several or flags) else ""
    name = " · ".join(filter(None, [cell.column_name or cell.runner.label, cell.gpu, cell.row_name or row]))
    # Tables and charts tell cells apart by name, and ONNX Runtime may be a runner too.
    if cell.role == "reference" and any(cell_name(other, comparison) == name for other in comparison.matrix):
        return f"{name} · reference"
    return name


def subtitle(comparison: Comparison) -> str:
    """What went in, and the GPUs that were seen."""
    inputs = comparison.inputs
    parts = ["Python script"] if comparison.script else []
    if inputs.pictures:
        parts.append(counted(len(inputs.pictures), "picture"))
    elif "file" in inputs.origins.values():
        parts.append("exact input tensors")
    if inputs.synthetic:
        parts.append(f"synthetic input {', '.join(inputs.synthetic)}" if parts else "synthetic inputs")
    seen = [c.result.outcome.observed for c in comparison.matrix if c.result and c.role == "cell" and c.runner.uses_gpu]
    gpus = dict.fromkeys(f"{o.gpu}, driver {o.driver}" if o.driver else o.gpu for o in seen if o.gpu)
    return " · ".join([*parts, *(gpus or (["no GPU"] if any(o.version for o in seen) else []))])


def _figures(cell: Cell, judgement: Judgement, comparison: Comparison) -> str:
    if judgement.stage and cell.result and (exit := cell.result.outcome.exit):
        if comparison.script:
            return exit.signal or ("" if judgement.verdict == "timeout" else f"exit {exit.code}")
        return f"{judgement.stage} · {exit.signal}" if exit.signal else judgement.stage
    if judgement.verdict == "built":
        return "exit 0" if comparison.script else "not run"
    if judgement.verdict == "nonfinite" and (judgement.nan or judgement.inf):
        return f"{judgement.nan:,} NaN" if judgement.nan else f"{judgement.inf:,} infinite"
    if found := judgement.detections:
        best = "" if found.max_score is None else f" · max {found.max_score:.3f}"
        return counted(found.detections, "detection") + best
    error = judgement.relative_l2
    if error is None or cell == comparison.reference_for(cell):
        return ""
    # A quantized cell's control only rounds, so it does not say how large the error may be.
    is_comparable = not (is_own_control(cell) or (cell.effective and cell.effective.precision == "quantized"))
    control = judgement.control.relative_l2 if judgement.control and is_comparable else None
    worst = next(report for report in judgement.outputs if report.relative_l2 == error)
    where = f" in {shortened(worst.name, MAX_OUTPUT_NAME)}" if len(judgement.nonfinite or ()) > 1 else ""
    # The finding may give the error of the worst sample, which is larger.
    where += " over all samples" if len(comparison.inputs.samples) > 1 and worst.verdict != "match" else ""
    return f"error {error:.2g}{where}" + (f" (control {control:.2g})" if control else "")


def _reason(judgement: Judgement) -> str:
    """Where there are several outputs and the reason is about one of them, name it."""
    about = [report.name for report in judgement.outputs if judgement.reason.startswith(report.reason)]
    several = len(judgement.nonfinite or ()) > 1
    return f"Output {about[0]}: {judgement.reason}" if about and several else judgement.reason


def entry_of(judged: Judged, cell: Cell) -> Entry:
    judgement, comparison = judged.of(cell), judged.comparison
    converted = "converted graph" * bool(cell.effective and cell.effective.conversion)
    rounded = "rounding on the CPU" * (cell.role == "cell" and is_own_control(cell))
    accuracy = f"mAP {judgement.accuracy.map:.3f}" if judgement.accuracy else ""
    figures = " · ".join(filter(None, [_figures(cell, judgement, comparison), accuracy, rounded or converted]))
    if cell.batches and cell == comparison.reference_for(cell) and judgement.verdict not in BAD:
        return Entry(cell, "◆", "reference", figures, "neutral", "The other cells are judged by this one.")
    word = judgement.verdict.replace("_", " ") if judgement.verdict else judgement.reason
    tone = TONES.get(judgement.verdict, "neutral")
    cause = f"cause: {CAUSE_NAMES[judgement.cause]}" if judgement.cause and judgement.verdict in BAD else ""
    return Entry(cell, SIGNS[judgement.verdict], word, figures, tone, _reason(judgement), cause)


def _column_of(cell: Cell, comparison: Comparison) -> Column:
    seen = cell.result.outcome.observed if cell.result else Observed()
    notes = [cell.gpu, seen.version or cell.runner.version]
    if cell.role == "imported":
        if notes[1] and cell.runner.product != "tensorrt":
            notes[1] = f"{PRODUCT_NAMES[cell.runner.product]} {notes[1]}"
        notes = ["imported", *(note for note in (seen.gpu, *notes) if note and note not in cell.runner.label)]
    if cell.role == "reference" and comparison.reference_model:
        notes.insert(0, comparison.reference_model.name)
    if cell.column_name:
        notes.insert(0, cell.runner.label)
    return Column(cell.column_name or cell.runner.label, " · ".join(filter(None, notes)))


def grid_of(judged: Judged) -> Grid:
    comparison = judged.comparison
    shown = [cell for cell in comparison.cells if cell.role == "reference"][:1] + comparison.matrix
    labels = {cell.row: row_label(cell, comparison) for cell in shown if cell.has_known_flags}
    unknown = "made elsewhere" if labels else "outputs"
    for cell in comparison.matrix or shown:
        labels.setdefault(cell.row, row_label(cell, comparison, unknown))
    columns: dict[object, Column] = {}
    entries: dict[tuple[object, object], Entry] = {}
    for cell in shown:
        columns.setdefault(cell.column, _column_of(cell, comparison))
        row = next(iter(labels)) if cell.role == "reference" else cell.row
        entries[row, cell.column] = entry_of(judged, cell)
    names = {cell.row: cell.row_name for cell in comparison.matrix}
    rows = [
        Row(label, [entries.get((row, column)) for column in columns], names.get(row, ""))
        for row, label in labels.items()
    ]
    return Grid(list(columns.values()), rows)
