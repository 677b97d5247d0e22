"""The earlier versions of a comparison, which hold the results that later changes replaced."""

import streamlit as st

from app.views import navigation, text
from app.views.viewer import Selection
from core.comparisons.earlier import versions_of
from core.housekeeping.deletion import delete_comparisons
from core.wording import counted


def show_way_back(current: str) -> None:
    label = "This is an earlier version. Open the current one"
    st.page_link(navigation.page("results"), label=label, icon=":material/history:", query_params={"id": current})


def show(selection: Selection) -> None:
    home, results = selection.home, navigation.page("results")
    if not (versions := versions_of(home, selection.comparison.id)):
        return
    with st.expander(counted(len(versions), "earlier version"), icon=":material/history:", type="compact"):
        for version in versions:
            with st.container(horizontal=True, vertical_alignment="center"):
                st.page_link(results, label=version.title, query_params={"id": version.id})
                with st.popover("Delete", type="tertiary", key=f"delete-{version.id}"), text.refusals():
                    if st.button("Delete this version permanently", key=f"really-delete-{version.id}"):
                        delete_comparisons(home, [version.id])
                        st.rerun()
