"""Takes a DeepStream nvinfer file on the new-comparison page."""

import streamlit as st

from app.views import text
from app.views.uploads import one_saved
from core.comparisons.deepstream import with_nvinfer
from core.comparisons.request import Request
from core.home import Home
from core.inputs.labels import read_labels
from core.inputs.nvinfer import MAX_NVINFER_BYTES, Nvinfer, parse_nvinfer
from core.models.info import ModelInfo
from core.user_files import read_text


def pick_nvinfer(home: Home, request: Request, model: ModelInfo) -> tuple[Request, Nvinfer | None]:
    """The paths in the file are never opened, because they would be paths on the server."""
    with st.expander("Take the settings from DeepStream"):
        left, right = st.columns(2)
        path = one_saved(home, "nvinfer", left.file_uploader("nvinfer configuration file", key="nvinfer"))
        labels = one_saved(home, "nvinfer-labels", right.file_uploader("Its labels file", key="nvinfer-labels"))
        if not path:
            return request, None
        content = read_text(path, MAX_NVINFER_BYTES)
        request = request.replace(nvinfer=content, labels=labels and read_labels(labels))
        filled, notes = with_nvinfer(request, model)
        if flags := filled.flags[0]:
            text.muted(f"Added to each flag set: {flags}")
        for note in notes:
            text.muted(note)
    return request, parse_nvinfer(content)
