"""The first step of a cell: make the graph that will be built. It runs on the CPU, and serves every runner."""

from pathlib import Path

from core.cells.model_files import MODEL_FILE, place_model
from core.cells.steps import Workspace
from core.models.conversion import Conversion
from core.models.operations import convert, repair_file, round_file
from core.records import Hash, ModelFiles
from core.store.memos import memoised
from runners.execute import LOG_FILE, Progress
from runners.records import Record


class Prepared(Record):
    graph: ModelFiles
    log: Hash | None = None


def prepare(work: Workspace) -> Prepared:
    """Return the model itself, or its converted copy. Raises Refused if it cannot be converted."""
    job = work.job
    assert job.model and job.effective
    model, conversion = job.model, job.effective.conversion
    if conversion is None:
        return Prepared(graph=model)
    return memoised(work.home.database, job.prepare_key(), Prepared, lambda: _convert(work, model, conversion))


def prepare_repaired(work: Workspace, graph: ModelFiles, out: Path) -> list[str]:
    """Write a copy of a graph that ONNX Runtime refused, with the job's rounding, and say what was repaired."""
    assert work.job.effective
    refused, rounds = place_model(work.home, graph, work.root / "refused"), work.job.rounds
    repaired = work.root / "repaired" / MODEL_FILE if rounds else out
    repairs = repair_file(refused, repaired, keep_bf16=rounds)
    if rounds:
        round_file(repaired, work.job.effective.rounding, out)
    return repairs


def _convert(work: Workspace, model: ModelFiles, conversion: Conversion) -> Prepared:
    work.attempt.report(Progress(phase="Converting the graph"))
    folder, files = work.new_folder("prepare"), work.home.files
    out = folder / "converted" / MODEL_FILE
    out.parent.mkdir()
    samples = [files.input_paths(sample) for sample in work.job.conversion_samples]
    report = convert(place_model(work.home, model, folder / "original"), conversion, out, samples)
    weights = [file for file in out.parent.rglob("*") if file.is_file() and file != out]
    external = {str(file.relative_to(out.parent)): files.put(file, move=True) for file in weights}
    (folder / LOG_FILE).write_text(report.log(conversion), encoding="utf-8")
    graph = ModelFiles(file=files.put(out, move=True), external=external)
    return Prepared(graph=graph, log=work.store(folder / LOG_FILE))
