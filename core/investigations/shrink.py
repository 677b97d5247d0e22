"""Finds a small set of nodes that still fails, with few tests. The caller says how to test a set."""

import bisect
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from core.investigations.graph import Graph

EVEN_SHARE = 0.25
"""The share of the weight that is spread evenly over the nodes. With it, a wrong guess costs only two more tests."""
STANDS_OUT = 2
"""A node with this many times the weight of any other is first tried alone."""
T = TypeVar("T")


def minimise(items: Sequence[T], holds: Callable[[frozenset[T]], bool]) -> frozenset[T]:
    """Remove ever shorter runs of items for as long as `holds` stays true, until no single item can be removed.

    `holds` must be true of all the items together. It is asked at most once about each subset, even the empty one.
    """
    kept, size, test = frozenset(items), max(len(items) // 2, 1), functools.cache(holds)
    while True:
        before = [item for item in items if item in kept]
        for start in range(0, len(before), size):
            if test(rest := kept.difference(before[start : start + size])):
                kept = rest
        if size == 1 and len(kept) == len(before):
            return kept
        size = max(size // 2, 1)


def node_weights(graph: Graph, nodes: Sequence[int], named: Collection[int]) -> list[float]:
    """Estimate how likely each node is the cause. Each operator type gets the same total, so rare types weigh more."""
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
        weights = node_weights(self.graph, self.nodes, self.named)
        (heaviest, suspect), *others = sorted(zip(weights, self.nodes, strict=True), reverse=True)
        if others and heaviest >= STANDS_OUT * others[0][0] and self._fails([suspect]):
            return
        self._nearest_to(self._last_needed(weights))
        minimise(sorted(self.smallest), self._fails)

    def _fails(self, nodes: Collection[int]) -> bool:
        part = frozenset(nodes)
        if part not in self._known:
            self._known[part] = self._test(part)
        if self._known[part] and len(part) < len(self.smallest):
            self.smallest = part
        return self._known[part]

    def _last_needed(self, weights: Sequence[float]) -> int:
        """Binary-search for the first node at which the graph fails. Each test splits the weight in half."""
        order, totals = self.nodes, [0.0, *itertools.accumulate(weights)]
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
