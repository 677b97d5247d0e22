"""The flag sets, one for each row of the matrix."""

from collections.abc import Mapping
from dataclasses import dataclass

import streamlit as st

from app.views import text
from app.views.flag_form import flags_from_form
from app.views.form.fields import Form
from core.comparisons.samples import common_hints
from core.flags.parse import batch_profile, merge, parse_flags, shape_hints
from core.flags.words import split_flag_sets
from core.models.info import ModelInfo
from runners.job import Shape

COMMON_FLAGS = {"default": "", "--noTF32": "--noTF32", "--fp16": "--fp16", "--stronglyTyped": "--stronglyTyped"}
TYPED = "more-flags"
MAX_BATCH = 1024


@dataclass(frozen=True)
class Rows:
    flag_sets: list[str]
    hints: Mapping[str, Shape]
    """The shapes that the flags give the inputs."""
    batch: int

    def with_batch(self, model: ModelInfo, sample_shapes: Mapping[str, Shape]) -> list[str]:
        """Raises Refused."""
        profile = batch_profile(model, sample_shapes, self.batch)
        return list(dict.fromkeys(merge(profile, flags) for flags in self.flag_sets))


def pick_rows(form: Form, model: ModelInfo) -> Rows:
    st.subheader("Flag sets", anchor=False)
    built = [cell.flags for cell in form.like.matrix if cell.role == "cell"] if form.like else []
    earlier = list(dict.fromkeys(built)) or [""]
    with st.container(horizontal=True):
        chosen = [flags for name, flags in COMMON_FLAGS.items() if st.checkbox(name, flags in earlier)]
    st.session_state.setdefault(TYPED, "\n".join(flags for flags in earlier if flags not in COMMON_FLAGS.values()))
    typed = st.text_area(
        "More flag sets, one per line",
        key=TYPED,
        placeholder="More flag sets, one per line, or a whole trtexec command",
        height=68,
        label_visibility="collapsed",
    )
    hints: list[Mapping[str, Shape]] = [{} for _ in chosen]
    with st.container(gap="xsmall"), form.checking("flag sets"):
        for flags in split_flag_sets(typed):
            read = parse_flags(flags)
            hints.append(shape_hints(read, model))
            chosen.append(flags)
            for warning in read.warnings:
                text.notice(warning, "warning")
            if read.notes:
                text.muted(" ".join([f"Read as: {read.text or 'default'}.", *read.notes]))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        with st.popover("Compose from a form", icon=":material/tune:"), text.refusals():
            composed = flags_from_form("new")
            st.button("Add this flag set", type="primary", disabled=not composed, on_click=_add_line, args=(composed,))
        batch = _pick_batch(form, model)
    return Rows(list(dict.fromkeys(chosen)), common_hints(model, hints), batch)


def _pick_batch(form: Form, model: ModelInfo) -> int:
    if not any(info.shape and not isinstance(info.shape[0], int) and not info.is_shape_tensor for info in model.inputs):
        return 1
    about = (
        "The profile's min stays 1. "
        "Above 1, this also checks that a picture gets the same answer at every position in the batch."
    )
    start = form.memory.get("batch", 1)
    batch: int = st.number_input("Batch size (opt and max)", 1, MAX_BATCH, start, key="batch", width=190, help=about)
    form.memory["batch"] = batch
    return batch


def _add_line(flags: str) -> None:
    st.session_state[TYPED] = f"{st.session_state[TYPED].rstrip()}\n{flags}".lstrip()
