"""A suite: some ordinary comparisons, and the rule that decides on them. It is a stored format."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from runners.records import Record

Decision = Literal["go", "no-go", "unknown"]
EXIT_CODES: dict[Decision, int] = {"go": 0, "no-go": 1, "unknown": 3}


def overall(decisions: Iterable[Decision]) -> Decision:
    """Only a go for every part is a go."""
    found = set(decisions)
    return "no-go" if "no-go" in found else "go" if found == {"go"} else "unknown"


class Budgets(Record):
    """What the candidate may cost one model, beside the baseline."""

    max_lost: int | None = Field(None, ge=0, strict=True)
    max_map_drop: float | None = Field(None, ge=0, le=1, strict=True)
    max_slowdown: float | None = Field(None, ge=1, allow_inf_nan=False, strict=True)

    @property
    def text(self) -> str:
        return ", ".join(f"{name} = {value:g}" for name, value in self if value is not None)


class Member(Record):
    name: str
    comparison_id: str
    budgets: Budgets = Budgets()


class Suite(Record):
    id: str
    name: str
    created_at: float
    baseline: str
    """A runner's id, or the label of imported results."""
    candidate: str
    members: tuple[Member, ...]
