"""Judges the candidate's outputs with the baseline's as the reference."""

from dataclasses import asdict
from pathlib import Path

from core.detections.judge import judge_detections
from core.detections.pairs import pair_up
from core.home import Home
from core.judge.frames import decode_run
from core.judge.task import Tolerances
from core.records import Cell
from core.store.memos import memoised
from core.store.versions import code_version
from core.verdict_order import BAD
from core.verdicts.judge import judge_version
from core.verdicts.outputs import judge_stored, stored_run, tolerances_in, whole_task
from core.verdicts.records import Judged, Judgement
from runners.records import Record, digest


class Between(Record):
    judgement: Judgement
    only_loses: bool
    """Lost detections are all that is wrong."""


def between(home: Home, judged: Judged, baseline: Cell, candidate: Cell) -> Between:
    """Both cells must have outputs."""
    comparison, tolerances = judged.comparison, tolerances_in(judged, candidate)

    def compute() -> Between:
        found = judge_stored(home.files, comparison, candidate, baseline, judged.reading.decoder, tolerances, "")
        may_only_lose = (
            found.verdict == "wrong"
            and bool(found.detections and found.detections.lost)
            and found.batch_check != "failed"
            and not any(report.verdict in (*BAD, "inconclusive") for report in found.outputs)
        )
        only_loses = may_only_lose and _rest_agrees(home, judged, baseline, candidate, tolerances)
        return Between(judgement=found, only_loses=only_loses)

    code = judge_version(), code_version(Path(__file__))
    setting = comparison.model, comparison.inputs, comparison.view, judged.reading, asdict(tolerances)
    key = digest("between", code, setting, candidate.role, baseline.batches, candidate.batches)
    return memoised(home.database, key, Between, compute)


def _rest_agrees(home: Home, judged: Judged, baseline: Cell, candidate: Cell, tolerances: Tolerances) -> bool:
    task = whole_task(home.files, judged.comparison, judged.reading.decoder)
    assert task.size
    old, new = (decode_run(stored_run(home.files, cell), task).first for cell in (baseline, candidate))
    if old.keys() != new.keys():
        return False
    rule = task.threshold, tolerances.detection, task.size
    kept = [[pair for pair in pair_up(old[key], new[key], *rule) if pair.kind != "lost"] for key in old]
    return judge_detections(list(old.values()), [new[key] for key in old], *rule, paired=kept).verdict != "wrong"
