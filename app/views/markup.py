"""Shows HTML templates: the matrix, whose cells can be clicked, logs and tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import streamlit as st

from app.views import text
from core.figures.html import TEMPLATES, render

SCRIPT = """
export default function ({ data, parentElement, setTriggerValue }) {
  const root = parentElement.querySelector(".markup");
  if (root.shown !== data) {
    const focused = parentElement.activeElement?.dataset.cell;
    const scrolled = root.querySelector(".scroll")?.scrollLeft;
    root.innerHTML = root.shown = data;
    if (scrolled) root.querySelector(".scroll").scrollLeft = scrolled;
    root.querySelector(`[data-cell="${focused}"]`)?.focus({ preventScroll: true });
    const target = root.querySelector("[data-target]");
    if (target) requestAnimationFrame(() => (target.parentElement.scrollTop = target.offsetTop - 90));
  }
  root.onclick = (event) => {
    const cell = event.target.closest("[data-cell]");
    if (cell) setTriggerValue("clicked", Number(cell.dataset.cell));
  };
}
"""
STYLE = "".join((TEMPLATES / name).read_text(encoding="utf-8") for name in ("matrix.css", "log.css"))
MAX_TABLE_ROWS = 500


def show_table(rows: Sequence[Mapping[str, str | None]]) -> None:
    """Show text in a table that fits its column. Columns that are empty in every row are left out."""
    shown = rows[:MAX_TABLE_ROWS]
    names = [name for name in dict.fromkeys(name for row in shown for name in row) if any(r.get(name) for r in shown)]
    st.html(render("table.html", names=names, rows=shown))
    if len(rows) > len(shown):
        text.muted(f"These are the first {len(shown):,} of {len(rows):,} rows.")


def show_template(template: str, key: str, **values: Any) -> int | None:
    """Return the number of the cell that was just clicked, if any."""
    component = st.components.v2.component("markup", html='<div class="markup"></div>', css=STYLE, js=SCRIPT)
    clicked = component(data=render(template, **values), key=key, on_clicked_change=lambda: None).get("clicked")
    return clicked if isinstance(clicked, int) else None
