"""Once a comparison's cells have finished, plans the controls that only their verdicts could ask for."""

from collections.abc import Iterator

from core.cells.controls import control_for, missing_controls, spread_sample
from core.comparisons import storage
from core.comparisons.planning import Planner
from core.home import Home
from core.jobs.queue import Attempt, JobResult, JobRow
from core.records import Cell
from core.tensors.nonfinite import nonfinite
from core.verdict_order import BAD
from core.verdicts.judge import judge
from core.verdicts.outputs import pictures_per_sample, precision_of, tensor_frames
from core.verdicts.records import Judged

WORST_SAMPLES = 4


def run_review(home: Home, row: JobRow, attempt: Attempt) -> None:
    assert row.comparison_id
    judged = judge(home, storage.load(home, row.comparison_id))
    comparison, wanted = judged.comparison, []
    for cell in comparison.matrix:
        if not cell.batches or not judged.has_reference(cell):
            continue
        precision, samples = precision_of(comparison, cell), spread_sample(len(comparison.inputs.samples))
        if judged.of(cell).verdict in BAD:
            worst = list(dict.fromkeys(_worst_samples(home, judged, cell)))[:WORST_SAMPLES] or samples
            samples = [*samples, *worst]
            if cell.runner.uses_gpu:
                wanted.append((control_for(comparison, cell, precision, converted=True), worst))
        wanted.append((control_for(comparison, cell, precision), samples))
    if missing_controls(comparison, wanted) and not attempt.should_stop():
        planner = Planner(home, comparison)
        with home.database.writing() as connection:
            controls = missing_controls(storage.read(connection, comparison.id), wanted)
            storage.write_cells(connection, comparison.id, planner.submit_controls(connection, controls))
    attempt.finish(JobResult())


def _worst_samples(home: Home, judged: Judged, cell: Cell) -> Iterator[int]:
    comparison, judgement = judged.comparison, judged.of(cell)
    for name, count in (judgement.nonfinite or {}).items():
        if count.nan or count.inf:
            for samples, part in tensor_frames(home.files, comparison, cell, name).first.items():
                if (found := nonfinite(part.read())).nan or found.inf:
                    yield samples[0]
                    break
    for report in judgement.outputs:
        if report.verdict in BAD:
            keys = list(tensor_frames(home.files, comparison, cell, report.name).first)
            places = [report.sample, *(element.sample for element in report.worst[:1])]
            yield from (keys[place][0] for place in places if place is not None and place < len(keys))
    for picture in judgement.detections.pictures if judgement.detections else ():
        if picture.verdict in BAD:
            yield picture.index // pictures_per_sample(comparison)
