"""Narrows down where an error enters a graph, from measurements of a few tensors at a time."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from core.investigations.graph import Graph

AT_ONCE = 3
"""Each extra output forbids a fusion, so only this many tensors are exposed in one build."""


@dataclass(frozen=True)
class Entry:
    """Where an error enters: after tensors that are right, and no later than one that is not."""

    tensor: str | None
    """The first tensor that is off, or None if none has been found."""
    nodes: tuple[int, ...]
    """Its node, and the nodes before it that are not ruled out."""
    error_before: float
    """The worst among the measured tensors that feed those nodes."""


class Trace:
    def __init__(self, graph: Graph, outputs: Collection[str] = ()) -> None:
        """The model's `outputs` rule out no node: a lost detection is a small error next to boxes in pixels."""
        self.graph, self.outputs = graph, outputs
        self.errors: dict[str, float] = {}
        self.unmeasurable: set[str] = set()
        self.unconfirmed: set[str] = set()
        """Those among `errors` that were read from debug tensors, and never exposed."""
        self.suspects: set[str] = set()
        """Debug tensors that are off, or were misread. They only steer the search."""

    def note(self, tensor: str, error: float) -> None:
        self.errors[tensor] = error
        self.unconfirmed.discard(tensor)

    def note_debug_tensors(self, errors: Mapping[str, float], right_up_to: float, off_from: float) -> None:
        new = {tensor: error for tensor, error in errors.items() if tensor not in self.errors}
        self.unconfirmed = {tensor for tensor in new if new[tensor] <= right_up_to}
        self.suspects = {tensor for tensor in new if new[tensor] > off_from}
        self.errors |= {tensor: new[tensor] for tensor in new if tensor in self.unconfirmed}

    def entry(self, limit: float) -> Entry:
        graph, errors = self.graph, self.errors
        off = min((t for t in errors if errors[t] > limit), key=graph.producers.__getitem__, default=None)
        before = set(graph.upstream([graph.producers[off]]) if off else graph.varying)
        right = [t for t in errors if errors[t] <= limit and graph.producers[t] in before and t not in self.outputs]
        cleared = set(graph.upstream(graph.producers[tensor] for tensor in right))
        nodes = sorted((before - cleared) | ({graph.producers[off]} if off else set()))
        feeding = [errors[t] for index in nodes for t in graph.nodes[index].inputs if t in errors]
        return Entry(off, tuple(nodes), max(feeding, default=0.0))

    def to_measure(self, limit: float) -> list[str]:
        """Return the tensors to expose next; none once the entry is as narrow as it can get."""
        entry = self.entry(limit)
        nodes = [self.graph.nodes[index] for index in entry.nodes]
        inside = self._open([tensor for node in nodes for tensor in node.floats if tensor != entry.tensor])
        inside = [tensor for tensor in inside if tensor not in self.unconfirmed]
        if suspect := next((tensor for tensor in inside if tensor in self.suspects), None):
            before = set(self.graph.upstream([self.graph.producers[suspect]]))
            inside = [tensor for tensor in inside if self.graph.producers[tensor] in before]
            # The answer will rest on what feeds these nodes, so confirm that in the same build if there is room.
            feeding = [t for node in nodes if node.index in before for t in node.inputs if t in self.unconfirmed]
            inside = self._open(feeding)[: max(AT_ONCE - len(inside), 0)] + inside
        # A right tensor rules out the nodes before it only as a guess: one path can mask an error.
        open_ = inside or self._open([tensor for node in nodes for tensor in node.inputs])
        if len(open_) <= AT_ONCE:
            return open_
        return [open_[len(open_) * (at + 1) // (AT_ONCE + 1)] for at in range(AT_ONCE)]

    def _open(self, tensors: Sequence[str]) -> list[str]:
        graph = self.graph
        return [
            tensor
            for tensor in dict.fromkeys(tensors)
            if tensor in graph.producers and tensor in graph.nodes[graph.producers[tensor]].floats
            if (tensor not in self.errors or tensor in self.unconfirmed) and tensor not in self.unmeasurable
        ]
