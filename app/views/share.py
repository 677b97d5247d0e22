"""The Share button: makes a link to the view that is open, and revokes earlier ones."""

import streamlit as st

from app.routes.visitors import base_url
from app.views import dialogs, sending, text
from app.views.viewer import Selection
from core.comparisons import storage
from core.comparisons.view_address import PARAMETERS
from core.exports.outgoing import has_inputs, has_model, outgoing
from core.sharing import links
from core.sharing.address import reach_warning

MADE = "share-made"
EXPIRIES = {"1d": "1 day", "7d": "7 days", "30d": "30 days", "90d": "90 days", "never": "Never"}


def show(selection: Selection) -> None:
    if clicked := st.button("Share", icon=":material/link:"):
        _forget_link()
    if dialogs.is_open("share", selection.comparison.id, clicked=clicked):
        _dialog(selection)


def _forget_link() -> None:
    st.session_state.pop(MADE, None)


@st.dialog("Share this comparison", width="medium", on_dismiss=dialogs.close)
def _dialog(selection: Selection) -> None:
    with text.refusals():
        with_model, with_pictures = _choose_contents(selection)
        _reach(selection, with_model, with_pictures)
        _new_link(selection, with_model, with_pictures)
        _earlier_links(selection)


def _choose_contents(selection: Selection) -> tuple[bool, bool]:
    home, comparison = selection.home, selection.comparison
    model = "model" if comparison.model else "script"
    inputs = "pictures" if comparison.inputs.pictures else "input tensors"
    with st.container(horizontal=True, gap="medium"):
        with_model = has_model(home, comparison) and st.checkbox(f"Include the {model}", on_change=_forget_link)
        with_pictures = has_inputs(home, comparison) and st.checkbox(f"Include the {inputs}", on_change=_forget_link)
    sent = outgoing(home, comparison, "link", with_model=with_model, with_pictures=with_pictures)
    sending.show(selection, "Anyone with the link sees", sent, with_pictures=with_pictures)
    return with_model, with_pictures


def _reach(selection: Selection, with_model: bool, with_pictures: bool) -> None:
    if warning := reach_warning(base_url(st.context.headers)):
        text.notice(f"{warning} Send them the bundle, or start trtdiff with --public-url.", "warning")
        url = sending.export_url(selection, "bundle", with_model=with_model, with_pictures=with_pictures)
        st.link_button("Download the same as a bundle", url, icon=":material/download:")


def _new_link(selection: Selection, with_model: bool, with_pictures: bool) -> None:
    comparison = selection.comparison
    with st.container(horizontal=True, vertical_alignment="bottom"):
        expires = st.segmented_control(
            "Expires after",
            list(EXPIRIES),
            default=links.DEFAULT_EXPIRY,
            required=True,
            format_func=EXPIRIES.__getitem__,
            on_change=_forget_link,
        )
        st.space("stretch")
        wanted = st.button("Create link", type="primary")
    if wanted:
        st.session_state[MADE] = links.create_link(
            selection.home,
            storage.load(selection.home, comparison.id).replace(view=comparison.view),
            with_model=with_model,
            with_pictures=with_pictures,
            expires=expires,
            opens_on=_open_view(selection),
        )
    if MADE in st.session_state:
        st.code(links.link_url(base_url(st.context.headers), st.session_state[MADE][0]), None, wrap_lines=True)
        st.caption("Copy the link now, because it is not shown again. It opens the view that you have open.")


def _open_view(selection: Selection) -> dict[str, str]:
    """Return the view's query parameters. How outputs are read is stored in the link's own copy instead."""
    view = {name: value for name, value in st.query_params.items() if name not in ("id", *PARAMETERS)}
    view["cells"] = "-".join(str(cell.number) for cell in selection.cells)
    if tab := st.session_state.get("tab"):
        view["view"] = tab
    return view


def _earlier_links(selection: Selection) -> None:
    def revoke(link: links.Link) -> None:
        with text.refusals():
            links.revoke(selection.home, selection.comparison.id, link.id)
        if MADE in st.session_state and st.session_state[MADE][1] == link:
            _forget_link()

    for link in links.links_of(selection.home, selection.comparison.id):
        with st.container(horizontal=True, vertical_alignment="center", border=True):
            text.label(f"Link {link.id}", link.describe(), aside=f"made {links.time_text(link.created_at)}")
            st.button("Revoke", key=f"revoke-{link.id}", on_click=revoke, args=(link,))
