"""The script that Streamlit runs for every page."""

from pathlib import Path

import streamlit as st

from app.views import navigation
from app.views.text import refusals

LOGO = str(Path(__file__).with_name("logo.svg"))

st.set_page_config(page_title="trtdiff", page_icon=str(Path(__file__).with_name("icon.svg")), layout="wide")
st.logo(LOGO, size="large")
with refusals():
    navigation.run()
