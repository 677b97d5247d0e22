"""HTML from templates. Everything that is put into one is escaped."""

from pathlib import Path
from typing import Any

import jinja2

TEMPLATES = Path(__file__).with_name("templates")
_LOADER = jinja2.FileSystemLoader(TEMPLATES)
ENVIRONMENT = jinja2.Environment(
    loader=_LOADER, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
)


def render(template: str, **values: Any) -> str:
    return ENVIRONMENT.get_template(template).render(values)
