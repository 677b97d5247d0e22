"""Finds few nodes that still fail, in few tests. It knows nothing of how a set of nodes is tested."""

import bisect
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from core.investigations.graph import Graph

EVEN_SHARE = 0.25
"""The part of the suspicion that is spread evenly, which keeps a misleading guess to two more tests."""


def suspicion(graph: Graph, nodes: Sequence[int], named: Collection[int]) -> list[float]:
    """Weigh each node. Operator types share alike, so a lone Attention outweighs one Add of a thousand."""
    counts = Counter(graph.nodes[index].op_type for index in nodes)
    return [
        EVEN_SHARE / len(nodes)
        + (1 - EVEN_SHARE) / len(counts) / counts[graph.nodes[index].op_type]
        + (1 / len(named) if index in named else 0)
        for index in nodes
    ]


class Shrinker:
    """`smallest` is always a set that is known to fail, so the search can be cut short at any test."""

    def __init__(
        self, graph: Graph, nodes: Sequence[int], fails: Callable[[frozenset[int]], bool], named: Collection[int] = ()
    ) -> None:
        self.graph, self.nodes, self.named = graph, nodes, named
        self.smallest = frozenset(nodes)
        self._test = fails
        self._known = {self.smallest: True, frozenset[int](): False}

    def run(self) -> None:
        last = self._last_needed()
        self._nearest_to(last)
        self._thin_out()

    def _fails(self, nodes: Collection[int]) -> bool:
        part = frozenset(nodes)
        if part not in self._known:
            self._known[part] = self._test(part)
        if self._known[part] and len(part) < len(self.smallest):
            self.smallest = part
        return self._known[part]

    def _last_needed(self) -> int:
        """Find the shortest start of the graph that fails, halving the suspicion with each test."""
        order, weights = self.nodes, suspicion(self.graph, self.nodes, self.named)
        totals = [0.0, *itertools.accumulate(weights)]
        passes, fails = 0, len(order)
        while fails - passes > 1:
            half = (totals[passes] + totals[fails]) / 2
            after = bisect.bisect(totals, half)
            count = min((c for c in (after - 1, after) if passes < c < fails), key=lambda c: abs(totals[c] - half))
            passes, fails = (passes, count) if self._fails(order[:count]) else (count, fails)
        return order[fails - 1]

    def _nearest_to(self, last: int) -> None:
        """Grow a part backwards from its last node until it fails, doubling and then halving."""
        order = list(dict.fromkeys([*self.graph.upstream([last]), *sorted(self.smallest, reverse=True)]))
        passes, fails = 0, 1
        while fails < len(order) and not self._fails(order[:fails]):
            passes, fails = fails, min(2 * fails, len(order))
        while fails - passes > 1:
            count = (passes + fails) // 2
            passes, fails = (passes, count) if self._fails(order[:count]) else (count, fails)

    def _thin_out(self) -> None:
        """Drop runs of nodes, ever shorter, until no single node can go."""
        size = max(len(self.smallest) // 2, 1)
        while True:
            before: Sequence[int] = sorted(self.smallest)
            for start in range(0, len(before), size):
                self._fails(self.smallest.difference(before[start : start + size]))
            if size == 1 and len(self.smallest) == len(before):
                return
            size = max(size // 2, 1)
