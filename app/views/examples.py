"""The examples on the empty page."""

import streamlit as st

from app.views import export, navigation, text
from core.examples import recorded
from core.examples.catalog import EXAMPLES, start_example
from core.home import Home
from core.jobs.inventory import missing_runners
from core.jobs.slots import available_slots
from core.wording import megabytes_text


def show(home: Home) -> None:
    st.subheader("Or try an example", anchor=False)
    _recorded(home)
    has_gpu = any(slot.gpu for slot in available_slots(home))
    chosen = None
    licences: dict[str, str | None] = {}
    for column, (name, example) in zip(st.columns(len(EXAMPLES), border=True), EXAMPLES.items(), strict=True):
        missing = missing_runners(home, example.runners)
        licences |= {entry.licence: entry.licence_url for entry in missing if entry.licence}
        with column:
            with st.container(height="stretch", gap="small"):
                text.label(example.title, example.story)
                on_this_machine = "Runs on the GPU." if has_gpu else example.without_gpu
                st.caption(on_this_machine if example.without_gpu else "Needs no GPU.")
            size = megabytes_text(sum(entry.download_mb for entry in missing))
            if st.button(
                f"Install {size} and run" if missing else "Run", key=f"example-{name}", icon=":material/play_arrow:"
            ):
                chosen = example
    terms = "".join(f" Installing accepts the [{licence}]({url})." for licence, url in licences.items())
    st.caption(f"These four use TensorRT-RTX, a separate NVIDIA product that is small and builds without a GPU.{terms}")
    with st.columns(2, gap="medium")[0]:
        export.show_import(home)
    if chosen:
        with st.spinner("Starting"):
            navigation.open_results(start_example(home, chosen).id)


def _recorded(home: Home) -> None:
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        with st.container(width="stretch"):
            text.label(recorded.TITLE, recorded.STORY, aside="Needs no GPU and no download")
        if st.button("Open the recorded run", key="recorded", type="primary", icon=":material/visibility:"):
            navigation.open_results(recorded.open_recorded(home).id)
