"""Find a small set of nodes whose precision decides a verdict. Only a child process imports this, since it runs models.

Each trial converts the graph as a cell would, runs it on the CPU with that type's rounding, and judges the outputs.
"""

import math
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from core.investigations.records import Fp32Nodes, RepairProblem
from core.judge.frames import Inference
from core.judge.outputs import judge_outputs
from core.judge.task import Tolerances
from core.models.conversion import AUTO, SENSITIVE
from core.models.graph import files
from core.models.graph.converting import Converter
from core.models.graph.editing import FLOAT_TYPES, name_of
from core.models.graph.evaluation import Evaluator, load_sample
from core.models.graph.keeping import named_nodes
from core.models.graph.quantizing import quantizable
from core.models.graph.rounding import apply_rounding
from core.verdict_order import BAD

SMALL_SHARE = 0.1
"""A match is preferred to a little drift as long as it needs no more than this share of the nodes."""
MARGIN = 0.5
"""A set may use this share of each limit for `wrong`, since an engine rounds in another order than the CPU."""


def fewest(items: Sequence[str], holds: Callable[[Sequence[str]], bool]) -> list[str]:
    """Drop ever smaller runs of items, the last ones first, as long as the rest holds. It must hold for all of them."""
    kept, size = list(items), len(items)
    while kept:
        size = math.ceil(min(size, len(kept)) / 2)
        for start in reversed(range(0, len(kept), size)):
            if holds(rest := kept[:start] + kept[start + size :]):
                kept = rest
        if size == 1:
            break
    return kept


def find_fp32_nodes(problem: RepairProblem, out: Path, seconds: float) -> Fp32Nodes | None:
    """Write the repaired model to `out`. Return None if the CPU does not show the fault, or only FP32 avoids it."""
    search = _Search(problem, seconds)
    if search.passes([], BAD):
        return None
    suspects, overflowing = search.suspects(), search.overflowing()
    if overflowing and search.matches(overflowing):
        found = fewest(overflowing, search.matches)
    elif overflowing and search.is_safe(overflowing):
        found = fewest(overflowing, search.is_safe)
    else:
        found = fewest(suspects, search.is_safe)
        wider = list(dict.fromkeys([*found, *suspects]))[: int(len(suspects) * SMALL_SHARE)]
        if len(wider) > len(found) and not search.matches(found) and search.matches(wider):
            found = fewest(wider, search.matches)
    if len(found) == len(suspects) and found != overflowing:
        return None
    kept = search.converter.kept([*search.given, *found])
    files.save(search.converter.converted(kept), out)
    return Fp32Nodes(nodes=tuple(kept), trials=search.trials, out_of_time=search.out_of_time)


class _Search:
    def __init__(self, problem: RepairProblem, seconds: float) -> None:
        self.problem, self.trials, self.out_of_time = problem, 0, False
        self.converter = Converter(problem.model, problem.conversion.to, problem.measured)
        model, patterns = self.converter.model, problem.conversion.keep_fp32
        self.given = self.converter.kept(named_nodes(model, patterns), auto=AUTO in patterns)
        self._deadline = time.monotonic() + seconds
        exact = Evaluator(model, problem.task.output_names)
        self._cases = [(sample, exact(load_sample(model, sample))) for sample in problem.judged]
        self._known: dict[object, bool] = {}

    def overflowing(self) -> list[str]:
        return [name for name in self.converter.kept(self.given, auto=True) if name not in self.given]

    def suspects(self) -> list[str]:
        """The nodes that the conversion changes, the likeliest first."""
        model = self.converter.model
        if self.problem.conversion.to == "int8":
            return [name for name in quantizable(model) if name not in self.given]
        nodes = [
            node
            for node in model.graph.all_nodes()
            if node.op_type not in ("Cast", "Constant") and node.name not in self.given
            if any(value is not None and value.dtype in FLOAT_TYPES for value in (*node.inputs, *node.outputs))
        ]
        overflowing = set(self.overflowing())
        nodes.sort(key=lambda node: (node.name not in overflowing, node.op_type not in SENSITIVE))
        return list(map(name_of, nodes))

    def matches(self, names: Sequence[str]) -> bool:
        return self.passes(names, (*BAD, "drift"))

    def is_safe(self, names: Sequence[str]) -> bool:
        return self.passes(names, BAD, MARGIN)

    def passes(self, names: Sequence[str], failing: Collection[str], share: float = 1) -> bool:
        """When the time is up no new set passes, so the search ends with the last one that did."""
        kept = frozenset(self.converter.kept({*self.given, *names}))
        tolerances = self.problem.tolerances if share == 1 else self.problem.tolerances.scaled(share)
        if (key := (kept, share, frozenset(failing))) not in self._known:
            self.out_of_time = bool(self.trials) and time.monotonic() > self._deadline
            self._known[key] = not self.out_of_time and self._try(kept, tolerances, failing)
        return self._known[key]

    def _try(self, kept: Collection[str], tolerances: Tolerances, failing: Collection[str]) -> bool:
        self.trials += 1
        task, positions = self.problem.task, (0,) * self.problem.copies
        model = self.converter.converted(kept)
        apply_rounding(model)
        evaluate = Evaluator(model, task.output_names)
        for index, (sample, expected) in enumerate(self._cases):
            actual = evaluate(load_sample(self.converter.model, sample))
            found = judge_outputs([Inference(positions, actual)], [Inference(positions, expected)], task, tolerances)
            if found.verdict in failing:
                # The sample that fails one set is likely to fail the next, which then needs only one run.
                self._cases.insert(0, self._cases.pop(index))
                return False
        return True
