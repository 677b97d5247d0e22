"""Which two cells a diff compares."""

from collections.abc import Sequence

import streamlit as st

from app.views.viewer import Selection, cells_in_address
from core.figures.grid import cell_name
from core.records import Cell


def pick_pair(selection: Selection, candidates: Sequence[Cell], labels: tuple[str, str]) -> tuple[Cell, Cell]:
    """Offer two or more candidates. The address names the pair, or else the selected cells come first."""
    cells = {cell.number: cell for cell in candidates}
    wanted = [*cells_in_address("pair", candidates), *selection.cells, *candidates]
    pair = list(dict.fromkeys(cell.number for cell in wanted if cell.number in cells))[:2]
    names = {number: cell_name(cell, selection.comparison) for number, cell in cells.items()}

    def remember(side: int) -> None:
        chosen, after = st.session_state[f"pair-{side}"], list(pair)
        after[side] = chosen
        st.query_params["pair"] = "-".join(map(str, reversed(pair) if chosen == pair[1 - side] else after))

    for side, column in enumerate(st.columns(2)):
        st.session_state[f"pair-{side}"] = pair[side]
        column.selectbox(
            labels[side],
            list(cells),
            format_func=names.__getitem__,
            key=f"pair-{side}",
            on_change=remember,
            args=(side,),
        )
    return cells[pair[0]], cells[pair[1]]
