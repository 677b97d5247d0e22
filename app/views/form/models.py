"""Reads an uploaded model, and describes it."""

from collections.abc import Sequence

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from app.views import text
from app.views.form.fields import Form
from app.views.uploads import saved
from core.cells.model_files import store_uploaded_model
from core.models.info import ModelInfo, TensorInfo
from core.records import StoredModel
from core.wording import counted, megabytes_text


def read_model(form: Form, key: str, uploads: Sequence[UploadedFile]) -> StoredModel | None:
    """Raises Refused."""
    paths = saved(form.home, key, uploads, together=True)
    if not paths:
        return None
    with st.spinner("Reading the model"):
        model = form.once(key, paths, lambda: store_uploaded_model(form.home, paths))
    info = model.info
    about = [f"opset {info.opset}", counted(info.node_count, "node"), info.precision, info.producer]
    text.muted(" · ".join(filter(None, [model.name, megabytes_text(model.size_bytes / 1e6), *about])))
    return model


def declared_shape_text(tensor: TensorInfo) -> str:
    if tensor.shape is None:
        return "unknown"
    return " × ".join("?" if axis is None else str(axis) for axis in tensor.shape) or "scalar"


def show_signature(model: ModelInfo) -> None:
    rows = [
        {"": side, "Name": tensor.name, "Type": tensor.dtype, "Shape": declared_shape_text(tensor)}
        for side, tensors in (("input", model.inputs), ("output", model.outputs))
        for tensor in tensors
    ]
    st.dataframe(rows, hide_index=True)
