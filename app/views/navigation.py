"""The pages and their addresses. Old links hold these paths, so they never change."""

import pkgutil
from typing import NoReturn

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from app.views import dialogs

PAGES = {
    "new": ("New comparison", ":material/add:"),
    "history": ("History", ":material/history:"),
    "suites": ("Suites", ":material/checklist:"),
    "runners": ("Runners", ":material/deployed_code:"),
    "queue": ("Queue", ":material/pending_actions:"),
    "results": ("Results", None),
}
"""The key is the page's path and the name of its module. A page without an icon is not in the menu."""


def page(path: str) -> StreamlitPage:
    title, icon = PAGES[path]

    def show() -> None:
        if path != "results":
            dialogs.close()
        pkgutil.resolve_name(f"app.views.{path}:show")()

    return st.Page(
        show, title=title, icon=icon, url_path=path, default=path == "new", visibility="visible" if icon else "hidden"
    )


def run() -> None:
    st.navigation([page(path) for path in PAGES], position="top").run()


def run_for_holder(token: str) -> None:
    """Give someone who opens a share link this page only, so that they cannot ask for any other."""

    def show() -> None:
        pkgutil.resolve_name("app.views.shared:show")(token)

    st.navigation([st.Page(show, title="Shared comparison", default=True)], position="hidden").run()


def open_results(comparison_id: str) -> NoReturn:
    st.switch_page(page("results"), query_params={"id": comparison_id})
