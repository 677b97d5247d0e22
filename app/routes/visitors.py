"""Who is asking: the owner, a visitor with a share link, or neither. The gate and the pages both use this."""

from collections.abc import Mapping

from starlette.requests import cookie_parser

from app.current import current_exposure, current_home
from app.routes import oidc
from core.sharing import tokens
from core.sharing.links import link_works

LINK_HEADER = "x-trtdiff-link"
"""The gate moves a link's token from the path to this header, and drops any that a client sends."""


def is_owner(headers: Mapping[str, str]) -> bool:
    home, exposure = current_home(), current_exposure()
    if not exposure.needs_sign_in:
        return True
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and tokens.is_token(home, given):
        return True
    cookies = cookie_parser(headers.get("cookie", ""))
    if tokens.is_cookie(home, cookies.get(tokens.cookie_name(home), "")):
        return True
    return bool(exposure.access.oidc and exposure.access.oidc.allows(oidc.email_in(cookies) or ""))


def has_access(headers: Mapping[str, str]) -> bool:
    """Under a link's path only the link counts, so the owner sees there exactly what a visitor sees."""
    return link_works(current_home(), headers[LINK_HEADER]) if LINK_HEADER in headers else is_owner(headers)


def base_url(headers: Mapping[str, str]) -> str:
    """Without a public address, the one that this visitor used is best: a tunnel may have changed the port."""
    exposure = current_exposure()
    if exposure.public_url or "host" not in headers:
        return exposure.url
    return headers.get("origin") or f"http://{headers['host']}"
