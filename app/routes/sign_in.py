"""The sign-in page, which exchanges the access token for a cookie or redirects to the OIDC provider."""

import re
from urllib.parse import parse_qs

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route
from streamlit.user_info import generate_login_redirect_url

from app.current import current_exposure, current_home
from app.routes import oidc
from app.routes.replies import page_reply, small_body
from app.routes.visitors import is_owner
from core.errors import NotFound
from core.sharing import tokens

SIGN_IN = "/sign-in"
MAX_FORM_BYTES = 4096
OWN_PAGE = re.compile(r"/(?![/\\])[!-~]{0,2000}")


def _next(request: Request) -> str:
    """Where the visitor was going. The session keeps that while they sign in with the provider."""
    wanted = request.query_params.get("next") or request.session.pop("next", "/")
    return wanted if OWN_PAGE.fullmatch(wanted) else "/"


def _form(request: Request, status: int, problem: str | None) -> Response:
    provider_url = oidc.is_on() and f"{current_exposure().url}{SIGN_IN}/provider?{request.url.query}"
    return page_reply(status, title="Sign in", problem=problem, asks_token=True, provider_url=provider_url)


def _page(request: Request) -> Response:
    if is_owner(request.headers):
        return RedirectResponse(_next(request), 303)
    if (email := oidc.email_in(request.cookies)) is None:
        return _form(request, 200, None)
    who = email or "An account with no verified e-mail address"
    return _form(request, 403, f"{who} is not on this server's list. Ask its owner, or use another account.")


def _accept(request: Request, token: str) -> Response:
    home = current_home()
    if not tokens.is_token(home, token):
        return _form(request, 401, "That is not this server's token.")
    reply = RedirectResponse(_next(request), 303)
    reply.set_cookie(
        tokens.cookie_name(home),
        tokens.new_cookie(home),
        max_age=tokens.COOKIE_LIFE_S,
        path=current_exposure().prefix or "/",
        secure=request.headers.get("origin", "").startswith("https:"),
        httponly=True,
        samesite="lax",
    )
    return reply


async def _submit(request: Request) -> Response:
    form = parse_qs((await small_body(request, MAX_FORM_BYTES)).decode("latin-1"))
    return await run_in_threadpool(_accept, request, form.get("token", [""])[0])


def _to_provider(request: Request) -> Response:
    if not oidc.is_on():
        raise NotFound("This server has no OIDC provider.")
    request.session["next"] = _next(request)
    return RedirectResponse(generate_login_redirect_url("default"), 303)


ROUTES = [
    Route(SIGN_IN, _page),
    Route(SIGN_IN, _submit, methods=["POST"]),
    Route(f"{SIGN_IN}/provider", _to_provider),
]
