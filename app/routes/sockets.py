"""Watches an open tab's WebSocket, which stays open after access has been checked."""

import asyncio
from collections import Counter

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ClientState_pb2 import ClientState
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

from app.routes.visitors import LINK_HEADER, has_access
from core.errors import Refused

HEARTBEAT = "app_heartbeat"
LINK_MESSAGES = ("rerun_script", "stop_script", HEARTBEAT)
BARE_RERUN = BackMsg(rerun_script=ClientState()).SerializeToString()
"""Carries no click and names no fragment, so the whole page runs again and checks access."""


class Sockets:
    def __init__(self) -> None:
        self._images: Counter[tuple[str, str]] = Counter()
        """How many open tabs of a link were sent an image's path."""

    def has_shown(self, token: str, path: str) -> bool:
        """Streamlit serves every session's images from one folder. A link gives only those on its own page."""
        return (token, path) in self._images

    async def serve(self, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        token = headers.get(LINK_HEADER)
        shown: set[tuple[str, str]] = set()

        async def checked_receive() -> Message:
            while (message := await receive()).get("bytes") is not None:
                kind = BackMsg.FromString(message["bytes"]).WhichOneof("type")
                if kind != HEARTBEAT and not await asyncio.to_thread(_still_has_access, headers):
                    return {**message, "bytes": BARE_RERUN}
                if token is None or kind in LINK_MESSAGES:
                    break
            return message

        async def send_to_visitor(message: Message) -> None:
            if token and message.get("bytes"):
                sent = ForwardMsg.FromString(message["bytes"])
                images = {(token, image.url) for image in sent.delta.new_element.imgs.imgs} - shown
                shown.update(images)
                self._images.update(images)
                if sent.HasField("new_session"):
                    sent.new_session.ClearField("main_script_path")
                    sent.new_session.initialize.user_info.Clear()
                    message = {**message, "bytes": sent.SerializeToString()}
            await send(message)

        try:
            await app(scope, checked_receive, send_to_visitor if token else send)
        finally:
            self._images -= Counter(shown)


def _still_has_access(headers: Headers) -> bool:
    try:
        return has_access(headers)
    except Refused:
        return False
