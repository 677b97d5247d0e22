"""Where runners are kept and started."""

import os
import socket
from pathlib import Path
from urllib.parse import urlsplit

from runners.records import Record

DEFAULT_SOCKET = "/var/run/docker.sock"
CONNECT_TIMEOUT_S = 1


class Site(Record):
    """Where runners are kept: a folder, and a Docker host if there is one."""

    folder: str
    docker_host: str | None = None
    """As DOCKER_HOST. None is this machine's own Docker, which need not exist."""
    tls_folder: str | None = None
    """Holds ca.pem, cert.pem and key.pem."""
    containers_only: bool = False
    """Set for another host's GPU, which this machine's environments cannot reach."""

    @property
    def docker_url(self) -> str:
        if self.docker_host:
            return self.docker_host
        rootless = Path(os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}", "docker.sock")
        return f"unix://{rootless if os.access(rootless, os.W_OK) else DEFAULT_SOCKET}"


def docker_answers(site: Site) -> bool:
    """Try Docker's socket, without loading the SDK. A host behind ssh is assumed to answer."""
    try:
        address = urlsplit(site.docker_url)
        if address.scheme == "unix":
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(CONNECT_TIMEOUT_S)
                return Path(address.path).is_socket() and connection.connect_ex(address.path) == 0
        if address.scheme != "ssh":
            socket.create_connection((address.hostname, address.port or 2376), CONNECT_TIMEOUT_S).close()
    except (OSError, ValueError):
        return False
    return True
