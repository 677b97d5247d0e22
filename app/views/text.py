"""Shows text that users wrote. Most Streamlit elements render Markdown, where a tensor's name could load an image."""

from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from typing import Literal

import streamlit as st

from core.errors import Refused

Tone = Literal["bad", "warning", "good", "info"]
COLOURS = {"bad": "#e5333f", "warning": "#c98a00", "good": "#159947", "info": "#3b7dd8"}
WRAP = "overflow-wrap: anywhere; white-space: pre-line"


def notice(text: str, tone: Tone = "info") -> None:
    colour = COLOURS[tone]
    style = f"padding: 0.55rem 0.85rem; border-radius: 6px; border-left: 3px solid {colour}; background: {colour}1c"
    st.html(f'<div role="{"alert" if tone == "bad" else "note"}" style="{style}; {WRAP}">{escape(text)}</div>')


def title(text: str, below: str = "") -> None:
    heading = f'<h1 style="margin: 0; font-size: 1.75rem; font-weight: 650; line-height: 1.25">{escape(text)}</h1>'
    st.html(f'<div style="{WRAP}">{heading}<div style="opacity: 0.7">{escape(below)}</div></div>')


def label(text: str, below: str = "", *, aside: str = "") -> None:
    """A small heading, with optional words under and beside it."""
    beside = f'<span style="opacity: 0.6; font-size: 0.85rem; margin-left: 0.7rem">{escape(aside)}</span>'
    more = f'<div style="opacity: 0.75; font-size: 0.9rem">{escape(below)}</div>' if below else ""
    st.html(f'<div style="{WRAP}"><span style="font-weight: 600">{escape(text)}</span>{beside}{more}</div>')


def muted(text: str) -> None:
    st.html(f'<div style="opacity: 0.7; font-size: 0.9rem; {WRAP}">{escape(text)}</div>')


@contextmanager
def refusals() -> Iterator[None]:
    """If the block raises a refusal, show its message in place of the rest of the block."""
    try:
        yield
    except Refused as refusal:
        notice(str(refusal), "bad")
    except OSError as error:
        notice(f"trtdiff could not read or write its files: {error.strerror or error}.", "bad")
