"""reproduce.json: the builds that the reproducer repeats, and what it compares their outputs with."""

import ast
from dataclasses import asdict
from pathlib import Path
from typing import Any

from core.exports.board import board_cells, receipt_of, resolved_for
from core.exports.commands import one_line
from core.exports.contents import Contents
from core.figures.grid import entry_of, row_label
from core.logs.explain import signatures
from core.records import Cell
from core.verdicts.outputs import tolerances_in, whole_task

ROOT = Path(__file__).parents[2]
REPRODUCER = Path(__file__).parent / "reproducer" / "reproduce.py"
Json = dict[str, Any]


def reproducer_imports() -> dict[str, Path]:
    """Return the modules of trtdiff that the reproducer imports, directly or not, by their paths in the project."""
    found: set[Path] = set()
    waiting = [REPRODUCER]
    while waiting:
        for node in ast.parse(waiting.pop().read_bytes()).body:
            if isinstance(node, ast.ImportFrom) and node.module:
                new = {file for alias in node.names for file in _files_of(f"{node.module}.{alias.name}")} - found
                found |= new
                waiting += new
    return {path.relative_to(ROOT).as_posix(): path for path in sorted(found)}


def _files_of(dotted_name: str) -> list[Path]:
    """List the files of this project that Python runs to import a name: its module, and the packages above it."""
    parts = dotted_name.split(".")
    bases = [ROOT.joinpath(*parts[: depth + 1]) for depth in range(len(parts)) if parts[0] in ("core", "runners")]
    return [path for base in bases for path in (base / "__init__.py", base.with_suffix(".py")) if path.is_file()]


def reproducer_plan(contents: Contents) -> Json:
    comparison, decoder = contents.comparison, contents.judged.reading.decoder
    worst, inputs = contents.worst, comparison.inputs
    cases = [_case(contents, cell) for cell in comparison.matrix]
    return {
        "finding": one_line(contents.judged.summary),
        "product": (worst or comparison.matrix[-1]).runner.product,
        "script": contents.script_path if comparison.script else None,
        "samples": [
            {name: contents.input_path((index,), name, "npy") for name in sample.tensors}
            for index, sample in enumerate(inputs.samples if contents.with_inputs else ())
        ],
        "task": comparison.model and asdict(whole_task(contents.home.files, comparison, decoder)),
        "setup_errors": [(s.pattern.pattern, s.pattern.flags) for s in signatures() if s.blames == "setup"],
        "cases": list(filter(None, cases)),
        "board_cases": [_case(contents, cell) for cell in board_cells(contents)],
    }


def _case(contents: Contents, cell: Cell) -> Json | None:
    comparison, entry = contents.comparison, entry_of(contents.judged, cell)
    case = {
        "cell": cell.number,
        "product": cell.runner.product,
        "release": cell.runner.release,
        "runner": one_line(cell.runner.label),
        "flags": one_line(row_label(cell.replace(repeat=0), comparison)),
        "verdict": contents.judged.of(cell).verdict,
        "stage": contents.judged.of(cell).stage,
        "recorded": [entry.word, one_line(entry.figures)],
        "timeout_s": cell.result and cell.result.timeout_s,
    }
    if comparison.model is None:
        return case | {"arguments": cell.flags}
    reference = comparison.reference_for(cell)
    tolerances = tolerances_in(contents.judged, cell)
    if cell.role == "imported" and not cell.effective:
        cell = resolved_for(contents, cell, cell.runner)
    if not (effective := cell.effective):
        return None
    return case | {
        "tolerances": asdict(tolerances),
        "model": contents.model_path(cell),
        "settings": effective.settings.model_dump(mode="json"),
        "plugin_files": effective.plugin_files,
        "profile": effective.profile,
        "stacked": effective.batched,
        "batches": contents.batches(cell),
        "receipt": receipt_of(contents, cell).model_dump(mode="json"),
        "trtexec_batch": contents.worst_batch(cell),
        "reference": [
            {"samples": batch.samples, "outputs": contents.output_paths(reference, index)}
            for index, batch in enumerate(reference.batches if reference else ())
            if reference
        ],
    }
