"""The prefixes that the worker, trtexec and Polygraphy put before a message."""

import re
from typing import Literal

Severity = Literal["V", "I", "W", "E", "F"]
SEVERITIES: tuple[Severity, ...] = ("V", "I", "W", "E", "F")
"""Mildest first."""

# trtexec puts [TRT] after the level and TensorRT's Python logger before it. X and ! are Polygraphy's.
PREFIX = re.compile(r"(?:\[[\d/:. -]{8,30}\] ?)?(?:\[TRT\] )?\[([VIWEFX!])\] ?(?:\[TRT\] )?")
COLOUR = re.compile(r"\x1b\[[\d;]*m")


def strip_prefix(message: str) -> str:
    text = COLOUR.sub("", message).replace("\u00a0", " ")
    prefix = PREFIX.match(text)
    return text[prefix.end() :] if prefix else text
