"""Draws charts as SVG. This runs in a child, since the JavaScript engine behind it never gives its memory back."""

import re
from typing import Any

import vl_convert

# Vega gives each mark a label for screen readers, which would double the report's size.
_MARK_LABEL = re.compile(r'(<path) aria-label="[^"]*" role="graphics-symbol" aria-roledescription="[^"]*"')


def draw(specs: list[dict[str, Any]]) -> list[str]:
    """Vega escapes the text that it draws, and may load nothing."""
    return [_MARK_LABEL.sub(r"\1", vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])) for spec in specs]
