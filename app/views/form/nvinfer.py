"""Takes a DeepStream nvinfer file."""

import streamlit as st

from app.views import text
from app.views.form.fields import Form
from app.views.uploads import one_saved
from core.comparisons.deepstream import with_nvinfer
from core.comparisons.request import Request
from core.inputs.labels import read_labels
from core.inputs.nvinfer import MAX_NVINFER_BYTES, Nvinfer, parse_nvinfer
from core.models.info import ModelInfo
from core.user_files import read_text


def pick_nvinfer(form: Form, request: Request, model: ModelInfo) -> tuple[Request, Nvinfer | None]:
    """The paths in the file are never opened, because they would be paths on the server."""
    path = one_saved(form.home, "nvinfer", st.file_uploader("nvinfer configuration file", key="nvinfer"))
    labels = one_saved(form.home, "nvinfer-labels", st.file_uploader("Its labels file", key="nvinfer-labels"))
    config = None
    with form.checking("DeepStream settings"):
        request = request.replace(labels=labels and read_labels(labels))
        if path:
            content = read_text(path, MAX_NVINFER_BYTES)
            filled, notes = with_nvinfer(request.replace(nvinfer=content), model)
            request, config = request.replace(nvinfer=content), parse_nvinfer(content)
            if flags := filled.flags[0]:
                text.muted(f"Added to each flag set: {flags}")
            for note in notes:
                text.muted(note)
    return request, config
