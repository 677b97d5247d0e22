"""Remembers which dialog is open, so that it outlives a redrawn page, and not a visit to another one."""

import streamlit as st

OPEN = "open-dialog"


def is_open(name: str, comparison_id: str, *, clicked: bool) -> bool:
    """`clicked` says whether the dialog's button was just pressed."""
    if clicked:
        st.session_state[OPEN] = name, comparison_id
    open_name, open_id = st.session_state.get(OPEN, (None, None))
    if open_id != comparison_id:
        close()
        return False
    return bool(open_name == name)


def close() -> None:
    st.session_state.pop(OPEN, None)
