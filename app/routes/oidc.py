"""Sign-in through Streamlit's OIDC login. Its cookie is read here, since `st.user` guards no route or file."""

import json
from collections.abc import Mapping
from typing import Any

from streamlit.auth_util import get_cookie_with_chunks, get_secrets_auth_section
from streamlit.web.server.server_util import AUTH_COOKIE_NAME, get_cookie_secret
from streamlit.web.server.starlette.starlette_app_utils import decode_signed_value

from app.current import current_exposure, current_home
from core.sharing.tokens import derived_secret

CALLBACK = "/oauth2callback"
PATHS = ("/auth/login", CALLBACK)


def secrets() -> dict[str, Any] | None:
    exposure = current_exposure()
    if not (provider := exposure.access.oidc):
        return None
    return {
        "auth": {
            "redirect_uri": exposure.url + CALLBACK,
            "cookie_secret": derived_secret(current_home(), "oidc cookie"),
            "client_id": provider.client_id,
            "client_secret": provider.client_secret,
            "server_metadata_url": provider.metadata_url,
        }
    }


def is_on() -> bool:
    """Streamlit reads the provider when it starts, so one that is added later needs a restart."""
    return bool(current_home().settings.access.oidc and get_secrets_auth_section())


def email_in(cookies: Mapping[str, str]) -> str | None:
    """Return the signed-in e-mail address: empty if it is not verified, and None if nobody is signed in."""

    def signed(name: str) -> bytes | None:
        value = cookies.get(name)
        return decode_signed_value(get_cookie_secret(), name, value.encode()) if value else None

    if not is_on() or not (payload := get_cookie_with_chunks(signed, AUTH_COOKIE_NAME)):
        return None
    claims = json.loads(payload)
    return "" if claims.get("email_verified") in (False, "false") else str(claims.get("email") or "")
