"""Two engines' layers, fusions, precisions and tactics."""

from collections import Counter
from collections.abc import Sequence

import streamlit as st

from app.views import text
from app.views.viewer import Selection
from core.engines.layers import Layer, compare_layers, read_layers
from core.figures.grid import cell_name
from core.wording import counted


def _joined(layers: Sequence[Layer], field: str) -> str:
    return ", ".join(dict.fromkeys(filter(None, (getattr(layer, field) for layer in layers))))


def show(selection: Selection) -> None:
    engines = [
        (cell_name(cell, selection.comparison), read_layers(selection.home.files.path(cell.result.layers)))
        for cell in selection.cells
        if cell.result and cell.result.layers
    ][:2]
    if not engines:
        st.info("None of the selected cells has layers. An engine can be inspected only once it has run on a GPU.")
        return
    for column, letter, (name, layers) in zip(st.columns(2), "AB", engines, strict=False):
        precisions = Counter(layer.precision or "unknown" for layer in layers).most_common()
        with column:
            below = [counted(len(layers), "layer"), *(f"{count} {precision}" for precision, count in precisions)]
            text.label(f"{letter}: {name}", " · ".join(below))
    if len(engines) == 1:
        st.dataframe(
            [layer.model_dump() | {"nodes": ", ".join(layer.nodes)} for layer in engines[0][1]], hide_index=True
        )
        return

    rows = compare_layers(engines[0][1], engines[1][1])
    differing = [row for row in rows if row.change != "same"]
    if st.toggle(f"Show only rows that differ ({len(differing):,} of {len(rows):,})", value=bool(differing)):
        rows = differing
    table = [
        {"change": row.change.replace("in a", "in A").replace("in b", "in B"), "ONNX nodes": ", ".join(row.nodes)}
        | {
            f"{field} {letter}": _joined(layers, field)
            for field in ("precision", "type", "tactic", "name")
            for letter, layers in (("A", row.a), ("B", row.b))
        }
        for row in rows
    ]
    st.dataframe(table, hide_index=True, height=min(520, 38 + 35 * len(table)))
