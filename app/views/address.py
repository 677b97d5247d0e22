"""The view that the page's address asks for: threshold, reference, layout and tolerance."""

import streamlit as st

from core.comparisons.view_address import PARAMETERS, address_of, with_address
from core.errors import Refused
from core.records import Comparison, View


def parameters() -> dict[str, str]:
    return {name: st.query_params[name] for name in PARAMETERS if name in st.query_params}


def viewed(comparison: Comparison) -> tuple[Comparison, list[str]]:
    """Return the comparison with that view, and a sentence for each parameter that could not be followed."""
    problems = []
    for name, value in parameters().items():
        try:
            comparison = with_address(comparison, {name: value})
        except Refused as refusal:
            problems.append(f"The {name} in this address is not used. {refusal}")
    return comparison, problems


def show_view(view: View) -> None:
    """Write the whole view, so that the address shows the same after someone has saved another."""
    st.query_params.update(address_of(view))


def show_saved_view() -> None:
    for name in parameters():
        del st.query_params[name]
