"""Latency, build time and engine size of every cell."""

import streamlit as st

from app.views import text
from app.views.viewer import Selection
from core.figures.charts import bars
from core.figures.tables import BUILD_TIME, ENGINE_SIZE, LATENCY, QUARTILES, slowdowns, speed_rows


def show(selection: Selection) -> None:
    rows = speed_rows(selection.comparison)
    for sentence in slowdowns(selection.comparison):
        text.notice(sentence, "warning")
    measures = [
        measure for measure in (LATENCY, BUILD_TIME, ENGINE_SIZE) if any(row[measure] is not None for row in rows)
    ]
    if not measures:
        st.info("No engine has been built. ONNX Runtime on the CPU is not timed.")
    for measure in measures:
        st.altair_chart(bars(rows, measure, QUARTILES if measure == LATENCY else None), width=820)
    if LATENCY in measures:
        st.caption(
            "Latency is the median of up to 20 runs of one batch on the GPU, without the time to copy data. "
            "The line covers the middle half of the runs."
        )
    elif measures:
        st.caption("There is no latency, since no engine has run here.")
