"""reproduce.json: the builds that the reproducer repeats, and what it holds their outputs against."""

import ast
import contextlib
from pathlib import Path
from typing import Any

from core.errors import Refused
from core.exports.commands import one_line
from core.exports.contents import Contents
from core.figures.grid import entry_of, row_label
from core.flags.effective import NotApplicable, resolve
from core.flags.parse import FlagSet
from core.logs.explain import signatures
from core.records import Cell
from core.verdicts.frames import network_size, pictures_per_sample
from core.verdicts.outputs import precision_of, tolerance_of

ROOT = Path(__file__).parents[2]
ENTRY_MODULES = ("core.exports.reproducer.checks", "core.exports.reproducer.stand_ins")
Json = dict[str, Any]


def judge_sources() -> dict[str, Path]:
    """Return the modules that the reproducer's checks import, so that it judges with trtdiff's very own code."""
    found: dict[str, Path] = {}
    waiting = list(ENTRY_MODULES)
    while waiting:
        module = waiting.pop()
        base = ROOT.joinpath(*module.split("."))
        path = base / "__init__.py" if base.is_dir() else base.with_suffix(".py")
        name = path.relative_to(ROOT).as_posix()
        if module.split(".")[0] not in ("core", "runners") or name in found or not path.is_file():
            continue
        found[name] = path
        waiting.append(module.rpartition(".")[0] or module)
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module:
                waiting += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return dict(sorted(found.items()))


def reproducer_plan(contents: Contents) -> Json:
    comparison, decoder = contents.comparison, contents.judged.reading.decoder
    worst, inputs = contents.worst, comparison.inputs
    cases = [_case(contents, cell) for cell in comparison.matrix]
    return {
        "finding": one_line(contents.judged.summary),
        "product": (worst or comparison.matrix[-1]).runner.product,
        "script": contents.script_path if comparison.script else None,
        "outputs": [info.name for info in comparison.model.info.outputs] if comparison.model else [],
        "samples": [
            {name: contents.input_path((index,), name, "npy") for name in sample.tensors}
            for index, sample in enumerate(inputs.samples if contents.with_inputs else ())
        ],
        "pictures": bool(inputs.pictures),
        "detector": decoder
        and {
            "decoder": decoder.model_dump(mode="json"),
            "threshold": comparison.view.threshold,
            "size": network_size(comparison),
            "pictures_per_sample": pictures_per_sample(comparison),
        },
        "setup_errors": [(s.pattern.pattern, s.pattern.flags) for s in signatures() if s.blames == "setup"],
        "cases": list(filter(None, cases)),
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
        "recorded": one_line(f"{entry.word}: {entry.detail}".replace(" · reused", "").removesuffix("reused")).strip(
            ": "
        ),
        "timeout_s": cell.result and cell.result.timeout_s,
    }
    if comparison.model is None:
        return case | {"arguments": cell.flags}
    reference, inputs = comparison.reference_for(cell), comparison.inputs
    judged_at = {
        "precision": precision_of(comparison, cell, reference),
        "tolerance": tolerance_of(comparison, cell, reference).model_dump(),
    }
    if cell.role == "imported":
        # How it was built is unknown, so the default build stands in.
        with contextlib.suppress(Refused, NotApplicable):
            default = resolve(FlagSet(), cell.runner, comparison.model.info, inputs.shapes, inputs.shape_values, {})
            cell = cell.replace(effective=default)
    if not (effective := cell.effective):
        return None
    return (case | judged_at) | {
        "model": contents.model_path(cell),
        "settings": effective.settings.model_dump(mode="json"),
        "plugin_files": effective.plugin_files,
        "profile": effective.profile,
        "stacked": effective.batched,
        "batches": contents.batches(cell),
        "trtexec_batch": contents.worst_batch(cell),
        "reference": [
            {"samples": batch.samples, "outputs": contents.output_paths(reference, index)}
            for index, batch in enumerate(reference.batches if reference else ())
            if reference
        ],
    }
