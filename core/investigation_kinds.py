"""The kinds of investigation. To add one, add it here and give it a search in `investigations/job.py`."""

from typing import Literal, NamedTuple

Kind = Literal["bisect", "workaround", "locate", "reduce"]


class KindInfo(NamedTuple):
    title: str
    button: str
    budget: int
    """The default number of builds."""
    answer_fields: tuple[str, ...]
    """The fields of its finding that the command's JSON adds to the common ones."""
    makes_model: str | None = None
    """The word for the model that it makes, if it makes one."""


KINDS: dict[Kind, KindInfo] = {
    "bisect": KindInfo(
        "First bad release", "find the first bad release", 12, ("last_good", "first_bad", "fixed_in", "skipped")
    ),
    "workaround": KindInfo("Workaround", "search for a workaround", 24, ("workarounds",), "rewritten"),
    "locate": KindInfo("Layer at fault", "locate the layer", 16, ("nodes", "vanishes_when_exposed")),
    "reduce": KindInfo("Reduced model", "reduce the model", 40, ("nodes", "anonymous"), "reduced"),
}
