"""The server's home, opened again whenever its settings file changes, and its address."""

import functools
import os

import streamlit as st

from core.home import Home
from core.sharing.address import Address, Exposure


@functools.lru_cache(maxsize=1)
def _opened(*_changes: object) -> Home:
    return Home()


def current_home() -> Home:
    where = os.environ.get("TRTDIFF_HOME"), os.environ.get("TRTDIFF_RUNNERS")
    file = Home.default_path() / "settings.toml"
    stat = file.stat() if file.exists() else None
    return _opened(*where, stat and (stat.st_mtime_ns, stat.st_size))


def current_exposure() -> Exposure:
    """The address comes from Streamlit, so that it is also right when `streamlit run` started the server."""
    address = Address(
        host=st.get_option("server.address") or "",
        port=st.get_option("server.port"),
        public_url=os.environ.get("TRTDIFF_PUBLIC_URL") or None,
    )
    return Exposure(current_home(), address)
