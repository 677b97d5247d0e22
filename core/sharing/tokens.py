"""The owner's access token, and the cookie that replaces it in a browser."""

import contextlib
import hmac
import secrets
import time
from pathlib import Path

from core.errors import Refused
from core.home import Home

MIN_TOKEN_LENGTH = 20
COOKIE_LIFE_S = 30 * 24 * 3600


def token_file(home: Home) -> Path:
    return home.path / "access-token"


def make_token(home: Home, *, replace: bool = False) -> None:
    with home.scratch() as scratch:
        fresh = scratch / "token"
        fresh.touch(mode=0o600)
        fresh.write_text(secrets.token_hex(24) + "\n")
        if replace:
            fresh.replace(token_file(home))
        else:
            # Of two processes that start together, the first one's token stays.
            with contextlib.suppress(FileExistsError):
                token_file(home).hardlink_to(fresh)


def access_token(home: Home) -> str:
    """Return the token, which is made on first use."""
    if not token_file(home).exists():
        make_token(home)
    token = token_file(home).read_text().strip()
    if len(token) < MIN_TOKEN_LENGTH:
        raise Refused(f"{token_file(home)} has fewer than {MIN_TOKEN_LENGTH} characters. Run trtdiff token --new.")
    return token


def _same(given: str, right: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), right.encode())


def is_token(home: Home, given: str) -> bool:
    return _same(given.strip(), access_token(home))


def derived_secret(home: Home, purpose: str) -> str:
    """Return a secret that changes with the token and does not reveal it."""
    return hmac.new(access_token(home).encode(), purpose.encode(errors="replace"), "sha256").hexdigest()


def cookie_name(home: Home) -> str:
    """Browsers share cookies between the ports of a host, so each installation has its own name."""
    return f"trtdiff-{derived_secret(home, 'cookie name')[:8]}"


def _cookie(home: Home, until: str) -> str:
    return f"{until}.{derived_secret(home, f'cookie until {until}')}"


def new_cookie(home: Home) -> str:
    return _cookie(home, str(int(time.time()) + COOKIE_LIFE_S))


def is_cookie(home: Home, given: str) -> bool:
    until = given.partition(".")[0]
    return _same(given, _cookie(home, until)) and int(until) > time.time()
