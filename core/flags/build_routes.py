"""Build routes: the knobs of TensorRT's internal compiler, as a release lists them in all_build_routes."""

import difflib
import json
import math
import re

from core.flags.values import knobs_in
from runners.records import Record

STEM_LETTERS = 5
COMMON_STEMS = {
    "the",
    "and",
    "for",
    "not",
    "any",
    "with",
    "use",
    "enabl",
    "disab",
    "error",
    "code",
    "cpp",
    "node",
    "opera",
}
# A log and a knob seldom use the same word for the same thing.
SYNONYMS = {
    "atten": ("mha",),
    "softm": ("mha", "atten"),
    "bmm1": ("mha", "atten"),
    "f8": ("quant", "fp8"),
    "fp8": ("quant",),
    "int8": ("quant",),
    "dequa": ("quant",),
    "convo": ("conv",),
    "matmu": ("gemm", "fc"),
    "matri": ("gemm", "fc"),
}


class Knob(Record):
    name: str
    """Includes the leading dash."""
    values: tuple[str, ...] = ()
    """Empty where the release gives no list of values."""
    default: str = ""
    help: str = ""


def read_knobs(listed_json: str | None) -> list[Knob]:
    """Return the knobs that a release lists; none where the text is empty or not in the documented form."""
    try:
        return [_knob(option) for option in json.loads(listed_json or "")["tuner_options"]]
    except (ValueError, KeyError, TypeError):
        return []


def _knob(option: dict[str, object]) -> Knob:
    name = str(option["option"])
    allowed = re.search(r"\[([\w.+| -]*\|[\w.+| -]*)\]", str(option.get("allowed_values", "")))
    return Knob(
        name=name,
        values=tuple(value.strip() for value in allowed[1].split("|")) if allowed else (),
        default=str(option.get("default_value", "")).rpartition("=")[2],
        help=str(option.get("help", "")),
    )


def check_route(route: str, listed_json: str | None, read_back: str | None) -> list[str]:
    """Return warnings about a route. TensorRT's Python setter refuses one silently, so the read-back decides."""
    asked, knobs = knobs_in(route), {knob.name: knob for knob in read_knobs(listed_json)}
    warnings = []
    if asked and not knobs:
        warnings.append("This runner lists no build routes, so the route was tried unchecked.")
    for name, value in asked.items() if knobs else ():
        if name not in knobs:
            close = "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(name, knobs, n=1))
            warnings.append(f"This runner does not list the knob {name}; it was tried anyway.{close}")
        elif knobs[name].values and value not in knobs[name].values:
            warnings.append(f"{name} takes {', '.join(knobs[name].values)}; {value} was tried anyway.")
    taken = knobs_in(read_back or "")
    if lost := [f"{name}={value}" for name, value in asked.items() if taken.get(name) != value]:
        warnings.append(f"The builder did not take {' '.join(lost)}: its route reads back as {read_back or 'empty'}.")
    return warnings


def _stems(text: str) -> set[str]:
    return {word[:STEM_LETTERS] for word in re.findall(r"[a-z][a-z0-9]+", text.lower())} - COMMON_STEMS


def route_candidates(listed_json: str | None, hint_text: str) -> list[str]:
    """Return a route for each non-default value of each knob, those that share words with the hint first."""
    knobs, hint = read_knobs(listed_json), _stems(hint_text)
    hint.update(*(SYNONYMS[stem] for stem in hint & SYNONYMS.keys()))
    shared = {knob.name: _stems(f"{knob.name} {knob.help}") & hint for knob in knobs}

    def relevance(knob: Knob) -> float:
        """A word counts for more in the name than in the help, and for less the more knobs have it."""
        return sum(
            (3 if stem in _stems(knob.name) else 1) * math.log1p(len(knobs) / sum(stem in s for s in shared.values()))
            for stem in sorted(shared[knob.name])
        )

    ranked = sorted(knobs, key=relevance, reverse=True)
    return [f"{knob.name}={value}" for knob in ranked for value in knob.values if value != knob.default]
