"""The one access check. Every request passes it: pages, their WebSocket, uploads, images and the API."""

import asyncio
import logging
import re
from urllib.parse import quote, urlencode, urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.current import current_exposure, current_home
from app.routes import oidc
from app.routes.replies import error_reply, wants_page
from app.routes.sign_in import SIGN_IN
from app.routes.sockets import Sockets
from app.routes.visitors import LINK_HEADER, has_access
from core.errors import Refused
from core.sharing.address import Exposure
from core.sharing.links import GONE, open_link

LINK_PATH = re.compile(r"/share/(?P<token>[^/]+)(?P<rest>/.*)?", re.DOTALL)
LINK_PAGE_PATH = re.compile(r"/|/favicon\.png|/_stcore/(health|host-config|stream)|/(static|files)(/[^/.][^/]*)+")
OPEN_PATHS = (SIGN_IN, f"{SIGN_IN}/provider", "/_stcore/health")
PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
REPLY_HEADERS = {
    # A link's token is in its path, and must not reach the sites that a page links to.
    "Referrer-Policy": "same-origin",
    "X-Frame-Options": "SAMEORIGIN",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}


class Gate:
    def __init__(self, app: ASGIApp) -> None:
        self.app, self.sockets = app, Sockets()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        scope, prefix = dict(scope), ""
        try:
            exposure = await asyncio.to_thread(current_exposure)
            prefix = exposure.prefix
            answer = await asyncio.to_thread(self._check, exposure, scope)
        except Refused as refusal:
            logging.getLogger(__name__).error("%s", refusal)
            answer = error_reply(scope, 503, "The server cannot read its settings or its data. Its log says why.")
        if scope["type"] == "http":
            return await (answer or self.app)(scope, receive, _with_reply_headers(send, scope["path"], prefix))
        if answer:
            return await send({"type": "websocket.close", "code": 1008})
        return await self.sockets.serve(self.app, scope, receive, send)

    def _check(self, exposure: Exposure, scope: Scope) -> Response | None:
        """Return the reply that ends a request here, or else leave `scope` as the app should see it."""
        headers = MutableHeaders(scope=scope)
        del headers[LINK_HEADER]
        if problem := _origin_problem(exposure, headers):
            return error_reply(scope, 403, problem)
        if scope["type"] == "websocket" and "origin" in headers:
            # Where the two differ, Streamlit asks an outside service for this machine's address.
            headers["host"] = urlsplit(headers["origin"]).netloc
        # Some proxies take the prefix off, and some leave it.
        if exposure.prefix and scope["path"] == exposure.prefix:
            return RedirectResponse(_with_query("/", scope))
        if scope["path"].startswith(f"{exposure.prefix}/"):
            scope["path"] = scope["path"].removeprefix(exposure.prefix)
        if link := LINK_PATH.fullmatch(scope["path"]):
            headers[LINK_HEADER] = quote(link["token"])
            return self._check_link(scope, headers, link["rest"])
        if scope["path"] in OPEN_PATHS or (scope["path"] in oidc.PATHS and oidc.is_on()) or has_access(headers):
            return None
        if wants_page(scope):
            return RedirectResponse(f"{SIGN_IN}?{urlencode({'next': _with_query(scope['path'], scope)})}", 303)
        needs = "This server needs its access token, as Authorization: Bearer TOKEN. Run trtdiff token there."
        return error_reply(scope, 401, needs, {"WWW-Authenticate": "Bearer"})

    def _check_link(self, scope: Scope, headers: Headers, path: str | None) -> Response | None:
        """A shared page is served entirely under the link's path, so each of its requests carries the token."""
        token = headers[LINK_HEADER]
        if not has_access(headers):
            return error_reply(scope, 404, GONE)
        if path is None:
            query = scope["query_string"].decode("latin-1") or urlencode(open_link(current_home(), token)[1].opens_on)
            return RedirectResponse(f"/share/{token}/?{query}".removesuffix("?"))
        reads = scope.get("method", "GET") in ("GET", "HEAD")
        if not (reads and (LINK_PAGE_PATH.fullmatch(path) or self.sockets.has_shown(token, path))):
            return error_reply(scope, 403, "This link shows one comparison, and nothing else.")
        scope["path"] = path
        return None


def _origin_problem(exposure: Exposure, headers: Headers) -> str | None:
    host, origin = headers.get("host", ""), headers.get("origin")
    if not exposure.knows_host(host):
        return f"This server does not answer to the name {host}. Make it the public address, or add it to access.hosts."
    if origin is not None and not exposure.knows_origin(origin, host):
        return f"This server accepts no requests from pages at {origin}."
    if not exposure.needs_sign_in and any(name in headers for name in PROXY_HEADERS):
        return "This request came through a proxy, and the server has no sign-in. Start it with --public-url."
    return None


def _with_query(path: str, scope: Scope) -> str:
    return f"{quote(path)}?{scope['query_string'].decode('latin-1')}".removesuffix("?")


def _with_reply_headers(send: Send, path: str, prefix: str) -> Send:
    """Nothing behind the gate knows the prefix, so redirects get it here."""

    async def finish(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            headers.update(REPLY_HEADERS)
            if not path.startswith("/static/"):
                headers["Cache-Control"] = "no-store"
            if headers.get("location", "").startswith("/"):
                # The sign-in page redirects a person who is allowed in, and tells others why they are not.
                headers["location"] = prefix + (SIGN_IN if path == oidc.CALLBACK else headers["location"])
        await send(message)

    return finish
