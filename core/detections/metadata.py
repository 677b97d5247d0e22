"""Read the values that exporters leave in a model's metadata."""

import ast
import json
import warnings

from core.models.info import ModelInfo

MAX_LITERAL_CHARS = 200_000
"""Room for the names of several thousand classes."""


def literal(model: ModelInfo, key: str) -> object:
    """Parse a value written as JSON or as a Python literal. None if it is missing, malformed or too long."""
    text = model.metadata.get(key, "")
    if len(text) > MAX_LITERAL_CHARS:
        return None
    for parse in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):
                return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def declared_names(model: ModelInfo) -> dict[int, str]:
    """The class names in Ultralytics' `names`, Transformers' `id2label` or a plain list."""
    for key in ("names", "id2label", "class_names", "labels"):
        value = literal(model, key)
        if isinstance(value, list | tuple):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            names = {
                int(label): str(name)
                for label, name in value.items()
                if _is_small_whole(label) and (isinstance(name, str) or _is_small_whole(name))
            }
            if names:
                return names
    return {}


def _is_small_whole(value: object) -> bool:
    if isinstance(value, str):
        return value.isdecimal() and len(value) < 10
    return isinstance(value, int) and 0 <= value < 10**9


def export_fraction(model: ModelInfo, name: str) -> float | None:
    """An argument such as iou or conf that Ultralytics recorded at export, if it is above 0 and at most 1."""
    arguments = literal(model, "args")
    value = arguments.get(name) if isinstance(arguments, dict) else None
    return value if isinstance(value, float) and 0 < value <= 1 else None
