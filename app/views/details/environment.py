"""What each cell ran on, what it was asked for and what it got."""

import streamlit as st

from app.views import text
from app.views.markup import show_table
from app.views.viewer import Selection
from core.figures.grid import cell_name
from core.figures.tables import command_of, environment_of


def show(selection: Selection) -> None:
    comparison, cells = selection.comparison, selection.with_reference
    facts = [environment_of(cell) for cell in cells]
    names = [cell_name(cell, comparison) for cell in cells]
    labels = dict.fromkeys(label for known in reversed(facts) for label in known)
    rows = [
        {"": label} | {name: known.get(label, "") for name, known in zip(names, facts, strict=True)} for label in labels
    ]
    show_table(rows)

    for cell, name in zip(cells, names, strict=True):
        if command := command_of(comparison, cell):
            text.label(f"The same build by hand: {name}")
            st.code(command, language="bash", wrap_lines=True)
            if cell.result and cell.result.converted and selection.viewer.sees_model:
                st.link_button("The converted graph", selection.file_url(cell, "converted"), icon=":material/download:")
    if recipe := comparison.inputs.recipe if comparison.inputs.pictures else None:
        shown = recipe.model_dump() | ({"scale": "1/255"} if recipe.scale == 1 / 255 else {})
        steps = ", ".join(f"{step}={value}" for step, value in shown.items())
        text.label(f"Preprocessing, from the preset {comparison.inputs.preset}", steps)
