"""The page behind a share link: a read-only copy of one comparison."""

import streamlit as st

from app.current import current_exposure, current_home
from app.routes.files import HOLDERS_FILES
from app.views import results, text
from app.views.viewer import Viewer
from core.sharing.links import link_url, open_link, time_text


def show(token: str) -> None:
    home = current_home()
    link, share = open_link(home, token)
    files_url = link_url(current_exposure().prefix, token) + HOLDERS_FILES
    with st.container(horizontal=True, vertical_alignment="center", gap="small"):
        text.muted(f"Shared with you, read-only, as it was on {time_text(link.created_at)} · {link.describe()}")
        if share.with_model:
            what = "Model" if share.comparison.model else "Script"
            st.link_button(what, f"{files_url}/model", icon=":material/download:", type="tertiary")
    viewer = Viewer(home, files_url, owner=False, sees_pictures=share.with_pictures, sees_model=share.with_model)
    results.show_comparison(viewer, share.comparison)
