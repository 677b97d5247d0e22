"""The Export button, and the uploader that opens a bundle."""

import streamlit as st

from app.views import dialogs, navigation, sending, text, uploads
from app.views.viewer import Selection
from core.exports.export import Format, contents_of
from core.exports.issue import TRACKERS, Issue
from core.exports.issue_choices import FILLABLE, IssueChoices
from core.exports.issue_environment import not_recorded
from core.exports.outgoing import has_inputs, has_model, outgoing
from core.figures.grid import cell_name
from core.home import Home
from core.verdicts.severity import reported_cell, worst_first

DOWNLOADS: dict[Format, tuple[str, str, str]] = {
    "bundle": ("Bundle", "folder_zip", "A zip for NVIDIA: the reproducer, logs, report and issue text."),
    "html": ("Report", "description", "One HTML file, with the pictures if you include them, and no model."),
    "issue": ("Issue text", "bug_report", "Markdown that fills in NVIDIA's issue template."),
    "csv": ("Table", "table", "CSV, with one row for each cell."),
}


def show(selection: Selection) -> None:
    if dialogs.is_open("export", selection.comparison.id, clicked=st.button("Export", icon=":material/download:")):
        _dialog(selection)


@st.dialog("Export", width="large", on_dismiss=dialogs.close)
def _dialog(selection: Selection) -> None:
    viewer, comparison = selection.viewer, selection.comparison
    may_model = viewer.sees_model and has_model(viewer.home, comparison)
    may_pictures = viewer.sees_pictures and has_inputs(viewer.home, comparison)
    private = ["script" if comparison.script else "model"] * may_model
    private += ["pictures" if comparison.inputs.pictures else "inputs"] * may_pictures
    whole = bool(private) and st.toggle(f"Include the {' and the '.join(private)}", value=True)
    with_model, with_pictures = whole and may_model, whole and may_pictures
    sent = outgoing(viewer.home, comparison, "bundle", with_model=with_model, with_pictures=with_pictures)
    sending.show(selection, "The bundle holds", sent, with_pictures=with_pictures)

    choices = _choose(selection)
    for column, (format, (label, icon, about)) in zip(st.columns(len(DOWNLOADS)), DOWNLOADS.items(), strict=True):
        url = sending.export_url(selection, format, with_model=with_model, with_pictures=with_pictures, choices=choices)
        column.link_button(
            label,
            url,
            icon=f":material/{icon}:",
            type="primary" if format == "bundle" else "secondary",
            width="stretch",
        )
        column.caption(about)

    with text.refusals():
        issue = Issue(
            contents_of(viewer.home, comparison, with_model=with_model, with_pictures=with_pictures, choices=choices)
        )
        if issue.warning:
            text.notice(issue.warning, "warning")
        elif issue.contents.worst:
            with st.container(horizontal=True, vertical_alignment="center"):
                with st.container(width="stretch"):
                    text.label("Ready to file", "Copy the title and the text, and attach the bundle.")
                st.link_button("NVIDIA's tracker", TRACKERS[issue.product], icon=":material/open_in_new:")
        st.code(issue.title(), language=None, wrap_lines=True)
        st.code(issue.body(), language="markdown", wrap_lines=True, height=320)


def _choose(selection: Selection) -> IssueChoices:
    """Ask which fault to report, and for what was not recorded about its machine."""
    judged, comparison = selection.judged, selection.comparison
    cell = default = reported_cell(judged)
    if cell is None:
        return IssueChoices()
    if len(judged.bad_cells) > 1:
        cells = {other.number: other for other in [cell, *worst_first(judged)]}
        names = {n: f"{cell_name(other, comparison)}: {judged.of(other).finding}" for n, other in cells.items()}
        cell = cells[st.selectbox("The fault to report", list(cells), format_func=names.__getitem__)]
    filled = {}
    if missing := not_recorded(cell):
        with st.expander("Add what was not recorded", expanded="gpu" in missing):
            columns = st.columns(4)
            for at, name in enumerate(missing):
                filled[name] = columns[at % 4].text_input(FILLABLE[name], key=f"issue-{comparison.id}-{name}")
    return IssueChoices(cell=None if cell == default else cell.number, **filled)


def show_import(home: Home) -> None:
    upload = st.file_uploader(
        "Open a bundle",
        type="zip",
        key="bundle",
        help="A zip made by Export. Nothing in it is run. If it is too large to upload, use `trtdiff import`.",
    )
    if upload:
        from core.exports.importing import import_bundle

        with text.refusals(), st.spinner("Checking the bundle…"):
            comparison = import_bundle(home, uploads.saved(home, "bundle", [upload])[0])
            navigation.open_results(comparison.id)
