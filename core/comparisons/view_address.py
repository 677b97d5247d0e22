"""A view as the parameters of an address, and back. Class names are too long for an address, so they stay stored."""

from collections.abc import Mapping
from typing import Any

from core.comparisons.changes import check_view
from core.comparisons.request import with_view
from core.errors import Refused
from core.records import Comparison, View, own_tolerance

PARAMETERS = ("threshold", "reference", "layout", "tolerance")
AUTOMATIC = "auto"
"""Asks for trtdiff's own choice, also where the comparison has another one saved."""


def address_of(view: View) -> dict[str, str]:
    tolerance = view.tolerance
    return {
        "threshold": _spelled(view.threshold),
        "reference": AUTOMATIC if view.reference is None else str(view.reference),
        "layout": view.layout or AUTOMATIC,
        "tolerance": f"{_spelled(tolerance.match)},{_spelled(tolerance.wrong)}" if tolerance else AUTOMATIC,
    }


def _spelled(number: float) -> str:
    """Keep every digit, so that the address gives the same verdicts."""
    return repr(float(number)).removesuffix(".0")


def with_address(comparison: Comparison, parameters: Mapping[str, str | None]) -> Comparison:
    """Return the comparison as an address asks to see it. What it leaves out stays as saved. Raises Refused."""
    for name in PARAMETERS:
        if not (text := parameters.get(name)):
            continue
        if name == "threshold":
            comparison = with_view(comparison, threshold=text)
        else:
            value = None if text == AUTOMATIC else _read(comparison, name, text)
            comparison = comparison.replace(view=comparison.view.replace(**{name: value}))
    return comparison


def _read(comparison: Comparison, name: str, text: str) -> Any:
    if name == "layout":
        check_view(View(layout=text))
        return text
    try:
        if name == "reference":
            return comparison.cell(int(text)).number
        match, _, wrong = text.partition(",")
        return own_tolerance(float(match), float(wrong) if wrong else None)
    except ValueError as error:
        expected = "a cell's number" if name == "reference" else "one or two numbers, such as 0.001,0.05"
        raise Refused(f"The {name} must be {expected}, not {text[:80]}.") from error
