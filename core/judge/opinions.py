"""What the checks of one run have found so far."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from core.verdict_order import BAD, OutputVerdict, rank

UNJUDGED = "cannot be judged"


class Opinion(NamedTuple):
    verdict: OutputVerdict
    reason: str
    finding: str


@dataclass
class Opinions:
    """Each check adds its opinions. The worst one is the verdict, and among equals the first."""

    held: list[Opinion] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    batch_checks: list[bool] = field(default_factory=list)
    wrong_shape: bool = False

    def add(self, verdict: OutputVerdict, reason: str, finding: str = UNJUDGED) -> None:
        self.held.append(Opinion(verdict, reason, finding))

    def add_batch_check(self, verdict: OutputVerdict, reason: str) -> None:
        self.batch_checks.append(verdict not in BAD)
        if verdict in BAD:
            reason = f"The same picture gives different answers at different positions of a batch. {reason}"
            self.add(verdict, reason, "gives different answers for one picture within a batch")

    def worst(self) -> Opinion:
        return min(self.held, key=lambda opinion: (rank(opinion.verdict), opinion.finding == UNJUDGED))
