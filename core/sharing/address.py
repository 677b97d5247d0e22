"""Where the server is reached, and which Host and Origin headers are its own."""

import ipaddress
import re
import socket
from urllib.parse import urlsplit

from pydantic import ValidationError

from core.errors import Refused
from core.home import Home
from runners.records import Record

DEFAULT_PORT = 8501
EVERYWHERE = ("", "0.0.0.0", "::")
ADDRESS_FILE = "address.json"
HOST = r"(?P<name>[\w.-]+|\[[0-9a-f:.]+\])(?::\d{1,5})?"
URL = re.compile(rf"(?P<origin>https?://{HOST})(?P<prefix>(?:/[\w~-][\w.~-]*)*)/?", re.ASCII | re.IGNORECASE)
OWN_PATHS = ("api", "auth", "files", "media", "share", "static", "_stcore")
PRIVATE_SUFFIXES = (".local", ".lan", ".internal", ".home.arpa", ".corp")


def checked_url(url: str, what: str = "The public address") -> str:
    """Return an address as browsers spell it, without a slash at its end."""
    if not (match := URL.fullmatch(url.strip())):
        raise Refused(f"{what} must look like https://gpu.example.com or http://gpu1:8501/trtdiff, and is {url}.")
    if (first := match["prefix"][1:].partition("/")[0]) in OWN_PATHS:
        raise Refused(f"{what} cannot have a path that starts with /{first}, which trtdiff uses itself.")
    origin = match["origin"].lower()
    return origin.removesuffix(":443" if origin.startswith("https") else ":80") + match["prefix"]


def _ip(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name.strip("[]"))
    except ValueError:
        return None


def is_loopback(name: str) -> bool:
    return ip.is_loopback if (ip := _ip(name)) else name == "localhost"


def reach_warning(url: str) -> str | None:
    """Say who cannot open a link, where its address shows that."""
    name = urlsplit(url).hostname or ""
    ip = _ip(name)
    if is_loopback(name):
        return "This address works only on this machine, so NVIDIA cannot open the link."
    if not ip.is_global if ip else ("." not in name or name.endswith(PRIVATE_SUFFIXES)):
        return "This address works only inside your network, so NVIDIA cannot open the link."
    return None


class Address(Record):
    """What `trtdiff serve` was given."""

    host: str = "127.0.0.1"
    port: int = DEFAULT_PORT
    public_url: str | None = None

    def remember(self, home: Home) -> None:
        (home.path / ADDRESS_FILE).write_text(self.model_dump_json())

    @staticmethod
    def last(home: Home) -> "Address":
        try:
            return Address.model_validate_json((home.path / ADDRESS_FILE).read_text())
        except (FileNotFoundError, ValidationError):
            return Address()


class Exposure:
    """How the server can be reached, given its address and the current settings."""

    def __init__(self, home: Home, address: Address) -> None:
        self.address, self.access = address, home.settings.access
        public = address.public_url or home.settings.public_url
        self.public_url = checked_url(public) if public else None
        self.prefix = urlsplit(self.public_url or "").path
        self.needs_sign_in = bool(public or self.access.hosts or self.access.oidc or not is_loopback(address.host))

    @property
    def url(self) -> str:
        """What links start with."""
        host = socket.gethostname().lower() if self.address.host in EVERYWHERE else self.address.host
        return self.public_url or f"http://{f'[{host}]' if ':' in host else host}:{self.address.port}"

    def knows_host(self, header: str) -> bool:
        """Anyone can point their own DNS name at this machine. Ports are ignored, since tunnels change them."""
        if not (match := re.fullmatch(HOST, header.lower(), re.ASCII)):
            return False
        name = match["name"].removesuffix(".")
        if is_loopback(name) or not self.needs_sign_in:
            return is_loopback(name)
        own = socket.gethostname()
        names = [own, f"{own}.local", self.address.host, urlsplit(self.url).hostname or "", *self.access.hosts]
        return bool(_ip(name)) or name in map(str.lower, names)

    def knows_origin(self, origin: str, host: str) -> bool:
        own = [f"http://{host.lower()}", f"https://{host.lower()}"]
        return origin.lower() in ([*own, self.public_url.removesuffix(self.prefix)] if self.public_url else own)
