"""Two engines' layers, fusions, precisions and tactics."""

from collections import Counter
from collections.abc import Sequence

import streamlit as st

from app.views import text
from app.views.details.pair import pick_pair
from app.views.viewer import Selection
from core.engines.layers import Layer, compare_layers, read_layers
from core.figures.grid import cell_name
from core.wording import counted


def _joined(layers: Sequence[Layer], field: str) -> str:
    return ", ".join(dict.fromkeys(filter(None, (getattr(layer, field) for layer in layers))))


def show(selection: Selection) -> None:
    inspected = [cell for cell in selection.comparison.matrix if cell.result and cell.result.layers]
    if not inspected:
        st.info("No cell has layers. An engine can be inspected only once it has run on a GPU.")
        return
    cells = pick_pair(selection, inspected, ("Engine A", "Engine B")) if len(inspected) > 1 else inspected
    engines = [read_layers(selection.home.files.path(c.result.layers)) for c in cells if c.result and c.result.layers]
    if len(engines) == 1:
        text.label(cell_name(cells[0], selection.comparison))
    for column, layers in zip(st.columns(2), engines, strict=False):
        precisions = Counter(layer.precision or "unknown" for layer in layers).most_common()
        with column:
            text.muted(
                " · ".join([counted(len(layers), "layer"), *(f"{n} {precision}" for precision, n in precisions)])
            )
    if len(engines) == 1:
        listed = [layer.model_dump() | {"nodes": ", ".join(layer.nodes)} for layer in engines[0]]
        st.dataframe(listed, hide_index=True, placeholder="")
        return

    rows = compare_layers(*engines)
    differing = [row for row in rows if row.change != "same"]
    only = f"Show only rows that differ ({len(differing):,} of {len(rows):,})"
    if not differing:
        text.muted("The two engines have the same layers.")
    elif st.toggle(only, value=True, key="differing", bind="query-params"):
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
    st.dataframe(table, hide_index=True, height=min(520, 38 + 35 * len(table)), placeholder="")
