"""What the browser uploads stays on disk only while its widget holds it."""

import streamlit as st
from streamlit.proto.Common_pb2 import FileURLs
from streamlit.runtime.uploaded_file_manager import UploadedFile, UploadedFileRec

from app.views.uploads import one_saved


def upload(content):
    return UploadedFile(UploadedFileRec(content, "model.onnx", "", content.encode()), FileURLs())


def test_a_file_lasts_until_it_is_replaced_or_the_session_ends(new_bench, monkeypatch):
    monkeypatch.setattr(st, "session_state", {})
    home = new_bench().home
    first = one_saved(home, "model", upload("first"))
    assert one_saved(home, "model", upload("first")) == first
    assert first.read_text() == "first"

    second = one_saved(home, "model", upload("second"))
    assert (first.exists(), second.read_text()) == (False, "second")

    st.session_state.clear()
    assert not list(home.folder("scratch").iterdir())
