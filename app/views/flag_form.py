"""A form with a field for each flag, made from the flag table."""

from typing import get_args

import streamlit as st

from core.flags.flag import Flag, Group
from core.flags.parse import FormValue, with_options
from core.flags.table import FLAGS


def _field(flag: Flag, key: str) -> FormValue:
    help_ = f"`--{flag.name}`\n\n{flag.help}"
    match flag.kind:
        case "switch":
            return st.checkbox(flag.label, key=key, help=help_, wrap=True)
        case "number":
            low, high = flag.bounds or (0, None)
            return st.number_input(flag.label, low, high, None, 1, key=key, help=help_, placeholder="default")
        case "choice":
            return st.selectbox(flag.label, flag.choices, None, key=key, help=help_, placeholder="default")
    return st.text_input(flag.label, key=key, help=help_, placeholder=flag.example)


def flags_from_form(key: str) -> str:
    """Draw the form, and return what it says as text. Raises Refused."""
    groups = get_args(Group)
    values: dict[str, FormValue] = {}
    for group, tab in zip(groups, st.tabs(groups), strict=True):
        flags = [flag for flag in FLAGS.values() if flag.group == group]
        with tab.container(horizontal=True):
            values |= {flag.name: _field(flag, f"{key}-{flag.name}") for flag in flags if flag.kind == "switch"}
        columns = tab.columns(2)
        for index, flag in enumerate(flag for flag in flags if flag.kind != "switch"):
            with columns[index % 2]:
                values[flag.name] = _field(flag, f"{key}-{flag.name}")
    return with_options(values)
