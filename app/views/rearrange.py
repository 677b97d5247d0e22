"""The dialog that renames and removes rows, columns and imported results."""

import streamlit as st

from app.views import dialogs, text
from app.views.viewer import Selection
from core.comparisons.changes import MAX_NAME_LENGTH
from core.comparisons.rearrange import Axis, cells_in_line, remove_line, rename_line
from core.figures.grid import row_label
from core.records import Comparison
from core.wording import counted


def show(selection: Selection) -> None:
    clicked = st.button("Edit", icon=":material/edit:", help="Rename or remove a row, a column or an imported result")
    if dialogs.is_open("rearrange", selection.comparison.id, clicked=clicked):
        _dialog(selection)


def _lines(comparison: Comparison) -> dict[tuple[Axis, int], str]:
    """Title each row and column. One of its cells stands for it."""
    lines: dict[tuple[Axis, int], str] = {}
    for cell in {cell.row: cell for cell in comparison.matrix}.values():
        flags = row_label(cell, comparison, None if cell.has_known_flags else "made elsewhere")
        lines["row", cell.number] = " · ".join(filter(None, ["Row", cell.row_name, flags]))
    for cell in {cell.column: cell for cell in comparison.matrix}.values():
        kind = "Imported result" if cell.role == "imported" else "Column"
        lines["column", cell.number] = " · ".join(filter(None, [kind, cell.column_name, cell.runner.label, cell.gpu]))
    return lines


@st.dialog("Rename or remove", width="medium", on_dismiss=dialogs.close)
def _dialog(selection: Selection) -> None:
    home, comparison = selection.home, selection.comparison
    lines = _lines(comparison)
    axis, number = st.selectbox("Row or column", list(lines), format_func=lines.__getitem__)
    line = cells_in_line(comparison, axis, number)
    is_label = axis == "column" and line[0].role == "imported"
    current = line[0].runner.label if is_label else line[0].row_name if axis == "row" else line[0].column_name
    with st.form("rename-line", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.text_input(
            "Name",
            current,
            MAX_NAME_LENGTH,
            key=f"name-{axis}-{number}",
            placeholder="" if is_label else "Leave this empty for the usual heading",
        )
        renamed = st.form_submit_button("Rename", type="primary")
    with st.container(horizontal=True, vertical_alignment="center"):
        with st.container(width="stretch"):
            text.muted(f"This {axis} has {counted(len(line), 'cell')}. Removed results stay in an earlier version.")
        removed = st.button(f"Remove this {axis}", icon=":material/delete:")
    if renamed or removed:
        with text.refusals():
            if renamed:
                rename_line(home, comparison.id, axis, number, name)
            else:
                remove_line(home, comparison.id, axis, number)
            dialogs.close()
            st.rerun()
