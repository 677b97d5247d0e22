"""Read the file of trtexec --exportOutput, which looks like JSON and often is not."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Collection
from contextlib import suppress

import numpy as np

from core.errors import Refused
from core.inputs.sizes import check_memory
from core.wording import shape_text

# Forums curl the quotes of whatever is pasted into them.
_QUOTE = '["“”„″]'
_VALUES = re.compile(rf"{_QUOTE}values{_QUOTE}\s*:\s*\[")
_DIMENSIONS = re.compile(rf"{_QUOTE}dimensions{_QUOTE}\s*:\s*{_QUOTE}([-\dx× ]{{0,200}}){_QUOTE}")
# Names are not escaped, so one ends only where the next key or the object's end follows.
_NAME = re.compile(
    rf"{_QUOTE}name{_QUOTE}\s*:\s*{_QUOTE}(.{{0,1000}}?){_QUOTE}(?=\s*(?:,\s*{_QUOTE}\w+{_QUOTE}\s*:|,?\s*}}))"
)
# An output whose size depends on the data has -1 in its dimensions, and from TensorRT 10.4 this before its values.
_FINAL_SHAPE = re.compile(r"\s*Final shape is ([^\n]{0,200}?) reported by the output allocator\.")
_BYTE_VALUES = re.compile(
    rb'"dimensions" : "([-\dx]{0,200})"\s*, "values" : \[ (?:Final shape is ([^\n]{0,200}?) reported by[^\n]{0,40}\n)?'
)
# Windows writes nan(ind), jq turns NaN into null, and word processors lengthen the minus.
_RESPELLINGS = (
    ("(ind)", ""),
    ("(snan)", ""),
    ("null", "nan"),
    ("true", "1"),
    ("false", "0"),
    ("−", "-"),
    ("\xa0", " "),
)
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE | re.ASCII)


def is_trtexec_export(text: str) -> bool:
    """Tell it from Polygraphy's JSON, whose values are never a list."""
    return bool(_VALUES.search(text, 0, 1 << 16))


def parse_trtexec_export(text: str, name: str, known_names: Collection[str] = ()) -> dict[str, np.ndarray]:
    """Return each output as int64 where it is all whole numbers, else as float64."""
    frame, lists, position = [], [], 0
    while opening := _VALUES.search(text, position):
        frame.append(text[position : opening.end()])
        position = text.find("]", opening.end())
        if position < 0:
            raise Refused(f"{name} is cut short inside a list of values. Use the whole file that trtexec wrote.")
        lists.append(slice(opening.end(), position))
    around = "".join(frame) + text[position:]
    names = [_unescaped(found, known_names) for found in _NAME.findall(around)]
    dimensions = _DIMENSIONS.findall(around)
    if not len(names) == len(dimensions) == len(lists):
        raise Refused(
            f'{name}: every output needs "name", "dimensions" (such as "1x300x6") and "values", but they occur '
            f"{len(names)}, {len(dimensions)} and {len(lists)} times. Use the file just as trtexec wrote it."
        )
    outputs = {}
    for output, sizes, span in zip(names, dimensions, lists):
        if output in outputs:
            raise Refused(f"{name} holds the output {output} twice. Give each run a file of its own.")
        listed = text[span]
        if final := _FINAL_SHAPE.match(listed):
            sizes, listed = final[1], listed[final.end() :]
        outputs[output] = _tensor(listed, _shape(sizes), f"{name}: {output}")
    return outputs


def with_bytes_as_numbers(data: bytes) -> bytes:
    """Up to TensorRT 10.14, each UINT8 value is written as one raw character. Write those as numbers."""
    parts, position, at = [], 0, 0
    while opening := _BYTE_VALUES.search(data, at):
        at, count = opening.end(), math.prod(_shape((opening[2] or opening[1]).decode("latin-1")))
        end = at + 3 * count - 2
        is_one_each = count > 0 and data[end : end + 2] == b" ]" and data[at + 1 : end : 3] == b"," * (count - 1)
        # Later releases write numbers, and a mask of 0 and 1 has the same form.
        if is_one_each and not (values := data[at:end:3]).isdigit():
            parts += [data[position:at], ", ".join(map(str, values)).encode()]
            position = at = end
    return b"".join([*parts, data[position:]])


def _shape(sizes: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"-?\d+", sizes)))


def _unescaped(name: str, known_names: Collection[str]) -> str:
    """A JSON tool that saved the file again will have escaped the name."""
    if name not in known_names:
        with suppress(ValueError):
            return str(json.loads(f'"{name}"'))
    return name


def _tensor(listed: str, shape: tuple[int, ...], what: str) -> np.ndarray:
    if len(shape) > 32:
        raise Refused(f"{what} has {len(shape)} axes, past the limit of 32.")
    check_memory(what, tuple(map(abs, shape)), 8)
    for spelling, usual in _RESPELLINGS:
        if spelling[0] in listed:
            listed = listed.replace(spelling, usual)
    values = _numbers(listed.strip().rstrip(","), what)
    if free := [size for size in shape if size < 0]:
        step = math.prod(size for size in shape if size >= 0)
        if len(free) > 1 or not step:
            raise Refused(f"{what} has the dimensions {shape_text(shape)}, and the file does not give its real size.")
        shape = tuple(values.size // step if size < 0 else size for size in shape)
    if values.size != math.prod(shape):
        raise Refused(
            f"{what} has {values.size:,} values, but its dimensions {shape_text(shape)} call for "
            f"{math.prod(shape):,}. Use the whole file that trtexec wrote."
        )
    return values.reshape(shape)


def _numbers(listed: str, what: str) -> np.ndarray:
    if not listed:
        return np.empty(0)
    # Whole numbers are read as such, since float64 holds only 53 bits of an int64.
    is_whole = not re.search(r"[^-\d,\s]", listed)
    for dtype in (np.int64, np.float64) if is_whole else (np.float64,):
        with suppress(ValueError, OverflowError):
            return np.loadtxt([listed.replace("\n", " ")], dtype, delimiter=",", comments=None, ndmin=1)
    words = (word.strip() for word in listed.split(","))
    place, word = next(((place, word) for place, word in enumerate(words) if not _NUMBER.fullmatch(word)), (0, ""))
    raise Refused(f'{what}: value {place + 1:,} is "{word[:40]}", not a number. Use the file just as trtexec wrote it.')
