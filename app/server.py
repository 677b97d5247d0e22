"""The server: pages and routes in one process. Builds run in the job process."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from pathlib import Path

import streamlit as st
from starlette.middleware import Middleware

from app.current import current_home
from app.routes import comparisons, files, oidc, sign_in, uploads
from app.routes.gate import Gate
from app.routes.replies import ERROR_HANDLERS
from core.jobs.client import ensure_job_process
from core.jobs.queue import unfinished_attempts
from core.jobs.slots import LOCAL_HOST

WATCH_S = 2.0


def _keep_jobs_going() -> None:
    home = current_home()
    if unfinished_attempts(home, LOCAL_HOST):
        ensure_job_process(home)


async def _watch() -> None:
    """Jobs go on with every tab closed, also after their process has been killed."""
    while True:
        try:
            await asyncio.to_thread(_keep_jobs_going)
        except Exception as error:
            logging.getLogger(__name__).warning("Jobs cannot be looked after: %s", error)
        await asyncio.sleep(WATCH_S)


@contextlib.asynccontextmanager
async def _lifespan(_: st.App) -> AsyncIterator[None]:
    watcher = asyncio.create_task(_watch())
    yield
    watcher.cancel()


app = st.App(
    str(Path(__file__).with_name("shell.py")),
    routes=[*sign_in.ROUTES, *uploads.ROUTES, *comparisons.ROUTES, *files.ROUTES, *comparisons.LAST_ROUTES],
    middleware=[Middleware(Gate)],
    exception_handlers=ERROR_HANDLERS,
    secrets=oidc.secrets(),
    lifespan=_lifespan,
)
