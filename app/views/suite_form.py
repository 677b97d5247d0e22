"""The form that makes a suite from comparisons in the history."""

import time
from collections import Counter
from contextlib import suppress

import streamlit as st

from app.views import navigation
from app.views.pickers import install_notice
from core.cells.model_files import has_files
from core.comparisons import storage
from core.errors import NotFound
from core.figures.grid import subtitle
from core.home import Home
from core.jobs.inventory import runner_rows
from core.records import Comparison
from core.suites.file import MAX_MODELS, Entry, Plan
from core.suites.start import start
from core.wording import counted

OFFERED = 100


def show(home: Home) -> None:
    older = storage.recent(home, limit=1, offset=OFFERED)
    search = st.text_input("Search the whole history", placeholder="A name or an id") if older else ""
    found: dict[str, Comparison] = {}
    for id_ in *st.session_state.get("suite-models", ()), *storage.recent(home, search=search, limit=OFFERED):
        with suppress(NotFound):  # One that was picked may have been deleted since.
            if (comparison := storage.load(home, id_)).model and has_files(home, comparison):
                found[id_] = comparison
    if not (found or search):
        st.info("A suite repeats earlier comparisons on two releases. Make a comparison for each of your models first.")
        return
    picked = st.multiselect(
        "Comparisons",
        list(found),
        key="suite-models",
        format_func=lambda id_: _title(found[id_]),
        placeholder="One comparison for each model",
        max_selections=MAX_MODELS,
        help="Each one gives its model, inputs, annotations and flag sets. It is not changed.",
    )
    chosen = [found[id_] for id_ in picked]
    baseline, candidate, name = _sides(home, chosen)
    left, middle, right = st.columns(3)
    max_lost = left.number_input("Detections that a model may lose", 0, value=None, placeholder="None")
    max_map_drop = middle.number_input(
        "Largest drop in mAP",
        0.0,
        1.0,
        None,
        0.001,
        "%.3f",
        placeholder="No budget",
        help="It needs annotations.",
    )
    max_slowdown = right.number_input(
        "Largest slowdown", 1.0, None, None, 0.05, placeholder="No budget", help="1.2 allows 20 % more time."
    )
    install = install_notice(home, [side for side in (baseline, candidate) if side])
    label = f"{'Install and check' if install else 'Check'} {counted(len(chosen), 'model')}"
    ready = bool(chosen and baseline and candidate)
    if st.button(label, type="primary", icon=":material/play_arrow:", disabled=not ready):
        entries = [
            Entry(
                like=one.id,
                name=one.name,
                max_lost=max_lost if one.inputs.recipe else None,
                max_map_drop=max_map_drop if one.annotations else None,
                max_slowdown=max_slowdown,
            )
            for one in chosen
        ]
        plan = Plan(name=name, baseline=baseline, candidate=candidate, entries=entries)
        with st.spinner("Checking the models"):
            suite = start(home, plan, install=install)
        st.switch_page(navigation.page("suites"), query_params={"id": suite.id})


def _title(comparison: Comparison) -> str:
    when = time.strftime("%d %b %H:%M", time.localtime(comparison.created_at))
    return " · ".join(filter(None, [comparison.name, subtitle(comparison), when, comparison.id[:6]]))


def _sides(home: Home, chosen: list[Comparison]) -> tuple[str, str, str]:
    """Return the baseline, the candidate and the suite's name. The baseline starts as the runner most of them have."""
    installed = [row.runner.id for row in runner_rows(home) if row.installation]
    ids = list(dict.fromkeys([*installed, *home.catalog.ids()]))
    used = Counter(id_ for one in chosen for id_ in dict.fromkeys(cell.runner.id for cell in one.matrix) if id_ in ids)
    usual = ids.index(used.most_common(1)[0][0]) if used else None

    def title(id_: str) -> str:
        return id_ if id_ in installed else f"{id_} (to install)"

    left, middle, right = st.columns(3)
    baseline = left.selectbox("Baseline", ids, usual, title, placeholder="The release that you use now") or ""
    candidate = middle.selectbox("Candidate", ids, None, title, placeholder="The release to move to") or ""
    name = right.text_input("Name", max_chars=200, placeholder="Optional").strip()
    return baseline, candidate, name or f"{baseline} to {candidate}"
