"""The syntax of flag values. A reader returns the canonical text, or raises ValueError with what it expected."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import PureWindowsPath

from core.wording import shape_text
from runners.job import Shape

Reader = Callable[[str], str]

UNIT_BYTES = {"G": 1 << 30, "M": 1 << 20, "K": 1 << 10, "B": 1}
POOLS = {"workspace": "WORKSPACE", "tacticSharedMem": "TACTIC_SHARED_MEMORY"}
DATA_TYPES = {
    "fp32": "FLOAT",
    "fp16": "HALF",
    "bf16": "BF16",
    "int8": "INT8",
    "fp8": "FP8",
    "int32": "INT32",
    "int64": "INT64",
    "uint8": "UINT8",
    "bool": "BOOL",
}


def entries(text: str) -> list[str]:
    """Split a comma-separated value."""
    return [entry.strip() for entry in text.split(",") if entry.strip()]


def number(low: int, high: int) -> Reader:
    def read(text: str) -> str:
        if not re.fullmatch(r"-?[0-9]{1,18}", text) or not low <= int(text) <= high:
            raise ValueError(f"a whole number from {low} to {high}")
        return str(int(text))

    return read


def one_of(choices: Iterable[str]) -> Reader:
    spellings = {choice.lower(): choice for choice in choices}

    def read(text: str) -> str:
        if text.lower() not in spellings:
            raise ValueError(f"one of {', '.join(spellings.values())}")
        return spellings[text.lower()]

    return read


def _name(text: str) -> str:
    name = text.strip("' ")
    if not name:
        raise ValueError("names with commas between them")
    return name


def names(text: str) -> str:
    return ",".join(sorted({_name(entry) for entry in entries(text)}))


def file_names(text: str) -> str:
    """Keep only the last part of each path, so that no typed path is ever opened."""
    found = {PureWindowsPath(entry).name for entry in entries(text)}
    if not all(re.fullmatch(r"\w[\w.+-]{0,127}", name) for name in found):
        raise ValueError("a name made of letters, digits, dots, dashes and underscores")
    return ",".join(sorted(found))


def file_name(text: str) -> str:
    if "," in text:
        raise ValueError("one name")
    return file_names(text)


def pairs(text: str) -> dict[str, str]:
    """Split name:value entries at the last colon, since tensor names may hold colons."""
    return {name: value for name, _, value in (entry.rpartition(":") for entry in entries(text))}


def _keyed(text: str, example: str, read_name: Reader, read_value: Reader) -> str:
    given = pairs(text)
    if "" in given:
        raise ValueError(f"entries such as {example}")
    found = {read_name(name): read_value(value.strip()) for name, value in given.items()}
    return ",".join(f"{name}:{value}" for name, value in sorted(found.items()))


def _shape(text: str) -> Shape:
    if text == "scalar":
        return ()
    if not re.fullmatch(r"-?[0-9]{1,10}([x×]-?[0-9]{1,10})*", text):
        raise ValueError("dimensions joined by x, such as images:1x3x640x640")
    return tuple(map(int, re.split("[x×]", text)))


def shapes(text: str) -> str:
    return _keyed(text, "images:1x3x640x640", _name, lambda value: shape_text(_shape(value)))


def shapes_in(text: str) -> dict[str, Shape]:
    return {name: _shape(value) for name, value in pairs(text).items()}


def shapes_text(by_name: Mapping[str, Shape]) -> str:
    return ",".join(f"{name}:{shape_text(shape)}" for name, shape in by_name.items())


def size_bytes(text: str) -> int:
    """Read a size as trtexec does: only the last character is the unit, and the default is MiB."""
    size = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]*)?)([A-Za-z]{0,3})", text)
    count = int(float(size[1]) * UNIT_BYTES.get(size[2][-1:].upper(), UNIT_BYTES["M"])) if size else -1
    if not 0 <= count < 10**15:
        raise ValueError("sizes such as workspace:4096M or workspace:4G")
    return count


def size_flag_text(count: int) -> str:
    return next(f"{count // factor}{unit}" for unit, factor in UNIT_BYTES.items() if count % factor == 0)


def pools(text: str) -> str:
    return _keyed(text, "workspace:4G", one_of(POOLS), lambda value: size_flag_text(size_bytes(value)))


def layer_types(text: str) -> str:
    return _keyed(text, "/head/*:fp32", _name, one_of(DATA_TYPES))


def output_types(text: str) -> str:
    return _keyed(text, "/head/*:fp32", _name, lambda value: "+".join(map(one_of(DATA_TYPES), value.split("+"))))


def switched(choices: Iterable[str]) -> Reader:
    """Read a list such as +ONE,-OTHER."""
    spellings = {choice.lower().replace("_", ""): choice for choice in choices}

    def read(text: str) -> str:
        signs = {}
        for entry in entries(text):
            name = spellings.get(entry[1:].lower().replace("_", ""))
            if name is None or entry[0] not in "+-":
                raise ValueError(f"+ or - before each of {', '.join(spellings.values())}")
            signs[name] = entry[0]
        return ",".join(sign + name for name, sign in sorted(signs.items()))

    return read


def switches_in(text: str) -> dict[str, bool]:
    return {entry[1:]: entry[0] == "+" for entry in entries(text)}


def knobs_in(route: str) -> dict[str, str]:
    return {knob: value for knob, _, value in (token.partition("=") for token in route.split())}


def route(text: str) -> str:
    if not all(re.fullmatch(r"-\w[\w:.-]*=[\w:.+-]+", token) for token in text.split()):
        raise ValueError("-knob=value settings with spaces between, such as -quantize_ppg=off")
    return " ".join(f"{knob}={value}" for knob, value in sorted(knobs_in(text).items()))
