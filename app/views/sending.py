"""What the Share and Export dialogs have in common: the list of what goes out, and the address of an export."""

from urllib.parse import urlencode

import streamlit as st

from app.views import address, text
from app.views.viewer import Selection
from core.comparisons.view_address import address_of
from core.exports.issue_choices import IssueChoices
from core.exports.outgoing import BEST_EFFORT, Outgoing


def export_url(
    selection: Selection, what: str, *, with_model: bool, with_pictures: bool, choices: IssueChoices | None = None
) -> str:
    view = address_of(selection.comparison.view)
    query = {name: view[name] for name in ("threshold", *address.parameters())}
    query |= choices.model_dump(exclude_defaults=True) if choices else {}
    if not with_model:
        query["without_model"] = "1"
    if with_pictures != with_model:
        query["with_pictures"] = str(int(with_pictures))
    return f"{selection.viewer.files_url}/export/{what}?{urlencode(query)}"


def show(selection: Selection, heading: str, sent: Outgoing, *, with_pictures: bool) -> None:
    with st.container(border=True, gap="small"):
        text.label(heading, "\n".join(f"✓ {part}" for part in sent.included))
        text.label("Left out", "\n".join(f"✗ {part}" for part in sent.left_out))
        with st.container(horizontal=True, vertical_alignment="center", gap="small"):
            text.muted(BEST_EFFORT)
            url = export_url(selection, "logs", with_model=False, with_pictures=with_pictures)
            st.link_button("Read the logs as they go out", url, icon=":material/article:", type="tertiary")
    for warning in sent.warnings:
        text.notice(warning, "warning")
