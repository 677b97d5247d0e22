"""Uploaded files, written to disk once and then passed around by path."""

import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from core.errors import Refused
from core.home import Home

MAX_NAME_BYTES = 240


class _Folder:
    """A folder that is deleted with its last reference, because Streamlit does not say when a session ends."""

    def __init__(self, home: Home) -> None:
        self.path = Path(tempfile.mkdtemp(dir=home.folder("scratch")))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def _safe_name(name: str) -> str:
    """A browser may send any name, slashes included."""
    last = PurePosixPath(name.replace("\\", "/").replace("\0", "")).name
    return last.encode()[-MAX_NAME_BYTES:].decode(errors="ignore") if last.strip(".") else "upload"


def saved(home: Home, key: str, uploads: Sequence[UploadedFile], *, together: bool = False) -> list[Path]:
    """Return the paths of one widget's files. They last until its files change or the session ends.

    With `together` they share a folder, as a model and its weights must.
    """
    ids = [upload.file_id for upload in uploads]
    if st.session_state.get(f"{key}-saved", (None,))[0] != ids:
        folder = _Folder(home)
        paths = []
        for index, upload in enumerate(uploads):
            path = Path(folder.path, "" if together else str(index), _safe_name(upload.name))
            if path.exists():
                raise Refused(f"Two of the files are named {path.name}. Remove one.")
            path.parent.mkdir(exist_ok=True)
            upload.seek(0)
            with path.open("wb") as file:
                shutil.copyfileobj(upload, file)
            paths.append(path)
        st.session_state[f"{key}-saved"] = ids, paths, folder
    return list(st.session_state[f"{key}-saved"][1])


def one_saved(home: Home, key: str, upload: UploadedFile | None) -> Path | None:
    return saved(home, key, [upload])[0] if upload else None
