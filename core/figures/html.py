"""HTML from templates. Everything that is put into one is escaped."""

import re
from pathlib import Path
from typing import Any

import jinja2

TEMPLATES = Path(__file__).with_name("templates")
_LOADER = jinja2.FileSystemLoader(TEMPLATES)
ENVIRONMENT = jinja2.Environment(
    loader=_LOADER, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
SEPARATORS = re.compile(r"[\x1c-\x1f]+")
"""TensorRT puts these between the names of fused layers."""
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1b\x7f]")


def readable(line: str) -> str:
    """Replace the characters of a log that a browser would draw as boxes."""
    return CONTROL_CHARACTERS.sub("", SEPARATORS.sub(" · ", line))


ENVIRONMENT.filters["readable"] = readable


def render(template: str, **values: Any) -> str:
    return ENVIRONMENT.get_template(template).render(values)
