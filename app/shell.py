"""The script that Streamlit runs for every page."""

from pathlib import Path

import streamlit as st

from app.routes.visitors import LINK_HEADER, is_owner
from app.views import navigation
from app.views.text import refusals
from core.errors import Refused

LOGO = str(Path(__file__).with_name("logo.svg"))

st.set_page_config(page_title="trtdiff", page_icon=str(Path(__file__).with_name("icon.svg")), layout="wide")
st.logo(LOGO, size="large")
with refusals():
    if token := st.context.headers.get(LINK_HEADER):
        navigation.run_for_holder(token)
    elif is_owner(st.context.headers):
        navigation.run()
    else:
        raise Refused("This server now needs you to sign in. Reload the page.")
