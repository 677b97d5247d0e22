"""Scores against the reference's, and detections by threshold."""

import streamlit as st

from app.views import text
from app.views.viewer import Selection
from core.figures.charts import score_plot, threshold_curve
from core.figures.detections import Scenes


def show(selection: Selection) -> None:
    scenes = Scenes(selection.home, selection.judged)
    cells = [cell for cell in selection.with_reference if scenes.decoded(cell.number)]
    if not cells:
        st.info("None of the selected cells has scores.")
        return
    left, right = st.columns(2, gap="large")
    with left:
        text.label(
            "Score against the reference",
            "A correct engine's points lie on the diagonal. Lost detections fall below the threshold.",
        )
        judged = [c for c in cells if selection.judged.has_reference(c) and c != selection.comparison.reference_for(c)]
        if judged:
            st.altair_chart(score_plot(scenes, judged))
        else:
            st.info("This chart needs a reference and a cell that has run.")
    with right:
        text.label(
            "Detections by threshold", "Counted over all pictures. Where the curves separate, the cells disagree."
        )
        st.altair_chart(threshold_curve(scenes, cells))
