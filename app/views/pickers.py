"""Inputs that the new-comparison page and the results page share."""

from collections.abc import Sequence

import streamlit as st

from app.views import text
from app.views.uploads import saved
from core.comparisons.imported import ResultFile
from core.home import Home
from core.jobs.inventory import download_terms, missing_runners, runner_rows
from core.jobs.slots import available_slots
from core.wording import megabytes_text


def pick_runners(home: Home, key: str, ticked: Sequence[str] | None = None) -> list[str]:
    """By default, the installed runners are ticked."""
    rows = [row for row in runner_rows(home) if row.runner.id != "ort"]
    chosen = []
    left, right = st.columns(2)
    for row in rows:
        column = right if row.runner.product == "rtx" else left
        # An id has only letters, digits, dots and dashes, so it is safe as Markdown. A label may not be.
        name = row.runner.id if row.entry.own else row.runner.label
        is_ticked = bool(row.installation) if ticked is None else row.runner.id in ticked
        with column.container(horizontal=True, vertical_alignment="center", gap="xxsmall"):
            # A screen reader is given a label as it is written, so the size and its icon stay outside it.
            if st.checkbox(name, is_ticked, key=f"{key}-{row.runner.id}", wrap=True):
                chosen.append(row.runner.id)
            if not row.installation:
                st.caption(_download(row.entry.download_mb), width="content")
    listed = {row.runner.id for row in rows}
    others = [runner_id for runner_id in home.catalog.ids() if runner_id not in listed]
    chosen += st.multiselect(
        "Other runners",
        others,
        [runner_id for runner_id in others if runner_id in (ticked or ())],
        key=f"{key}-others",
        placeholder="Other releases, CUDA 12 builds, ONNX Runtime",
        label_visibility="collapsed",
        select_all=False,
    )
    return sorted(chosen, key=home.catalog.ids().index)


def _download(megabytes: float) -> str:
    return f":material/download: {megabytes_text(megabytes)}" if megabytes else "not installed"


def pick_gpus(home: Home, key: str, ticked: Sequence[str] = ()) -> list[str]:
    """Show the picker only if there are several GPU models."""
    models = list(dict.fromkeys(slot.gpu.name for slot in available_slots(home) if slot.gpu and not slot.board))
    chosen = [name for name in models if name in ticked]
    return st.multiselect("GPU models", models, chosen, key=key, placeholder=models[0]) if len(models) > 1 else []


def install_notice(home: Home, runner_ids: Sequence[str]) -> bool:
    """Name the size and licence of what is missing, and return whether anything is."""
    missing = missing_runners(home, runner_ids)
    if terms := download_terms(missing):
        text.notice(terms)
    return bool(missing)


def pick_result(home: Home, key: str) -> list[ResultFile]:
    st.caption("Add outputs or logs from a Jetson, DeepStream or another machine. They must come from the same inputs.")
    left, right = st.columns(2)
    outputs = left.file_uploader(
        "Outputs, or a zip of outputs and logs",
        accept_multiple_files=True,
        key=f"{key}-outputs",
        help="trtexec's JSON or raw dumps, Polygraphy's JSON, `.npz`, or a zip of a bundle's `runs/`. "
        "With one file per inference, add them in order.",
    )
    logs = right.file_uploader(
        "Logs, with or without outputs",
        accept_multiple_files=True,
        key=f"{key}-log",
        help="A log gives the release, flags, GPU and latency, and explains a failed build.",
    )
    paths, log_paths = saved(home, f"{key}-outputs", outputs), saved(home, f"{key}-log", logs)
    usual = next((path.stem for path in (*paths, *log_paths)), "jetson-orin")
    label = st.text_input("Column heading", key=f"{key}-label", placeholder=usual).strip() or usual
    return [*(ResultFile(label, path) for path in paths), *(ResultFile(label, log=path) for path in log_paths)]
