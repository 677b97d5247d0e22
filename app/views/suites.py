"""Suites: the list of them, the form that makes one, and one suite's table."""

import re
import time

import streamlit as st

from app.current import current_home
from app.views import navigation, suite_form, text
from app.views.markup import show_template
from core.exports.suite_reports import SIGNS, html_report, table_of
from core.home import Home
from core.jobs.client import ensure_job_process
from core.suites import storage
from core.suites.decide import decide
from core.suites.file import file_text
from core.suites.records import Suite
from core.suites.start import cancel, comparisons_of

PAGE_SIZE = 10
REFRESH_S = 2


def show() -> None:
    home = current_home()
    if suite_id := st.query_params.get("id"):
        _suite(home, storage.load(home, suite_id))
        return
    text.title("Suites", "Find out whether all your models can move to a new release.")
    shown = st.session_state.get("suites-shown", PAGE_SIZE)
    suites = storage.recent(home, limit=shown + 1)
    with st.container(border=True), text.refusals():
        st.subheader("New suite", anchor=False)
        suite_form.show(home)
    for suite in suites[:shown]:
        _entry(home, suite)
    if len(suites) > shown:
        st.button("Show older", on_click=st.session_state.__setitem__, args=("suites-shown", shown + PAGE_SIZE))


def _date(suite: Suite) -> str:
    return time.strftime("%d %b %Y, %H:%M", time.localtime(suite.created_at))


def _entry(home: Home, suite: Suite) -> None:
    decided = decide(home, suite)
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        with st.container(width="stretch"):
            sign = SIGNS[decided.decision] if decided.finished else "…"
            text.label(f"{sign} {suite.name}", decided.summary, aside=_date(suite))
        if st.button("Delete", key=f"delete-{suite.id}", icon=":material/delete:", type="tertiary"):
            _delete(home, suite)
        page, query = navigation.page("suites"), {"id": suite.id}
        st.page_link(page, label="Open", icon=":material/arrow_forward:", query_params=query)


@st.dialog("Delete this suite?")
def _delete(home: Home, suite: Suite) -> None:
    text.label(suite.name, "Its comparisons stay in the history.")
    with text.refusals():
        if st.button("Delete the suite", type="primary"):
            storage.delete(home, suite.id)
            st.rerun()


def _suite(home: Home, suite: Suite) -> None:
    comparisons = comparisons_of(home, suite)
    running = not all(comparison.finished for comparison in comparisons.values())
    stem = re.sub(r"[^\w.-]+", "-", suite.name)[:80]
    with st.container(horizontal=True, vertical_alignment="center", gap="small"):
        with st.container(width="stretch"):
            text.title(suite.name, _date(suite))
        if running and st.button("Cancel all", icon=":material/stop:"):
            cancel(home, suite)
            st.rerun()
        st.download_button(
            "Suite file", file_text(suite, comparisons), f"{stem}.toml", on_click="ignore", icon=":material/download:"
        )
        st.download_button(
            "Report",
            lambda: html_report(home, decide(home, suite)),
            f"{stem}.html",
            "text/html",
            on_click="ignore",
            icon=":material/description:",
        )

    @st.fragment(run_every=REFRESH_S if running else None)
    def live() -> None:
        decided = decide(home, suite)
        show_template("suite.html", "suite", table=table_of(home, decided), linked=True)
        if not decided.finished:
            ensure_job_process(home)
        elif running:
            st.rerun()

    live()
    text.muted("Each release is judged by the reference. A model's name leads to its comparison and investigations.")
