"""A second Docker engine, behind TLS on loopback, that has TensorRT-RTX 1.6. Import the fixture where it is used."""

import os
import shutil
import subprocess

import pytest

from runners.catalog import Catalog
from runners.installations import find_installation
from runners.site import Site
from tests.rigs.browser import free_port
from tests.rigs.docker import PrivateEngine
from tests.rigs.needs import missing

CERTIFICATE = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"


class FarEngine(PrivateEngine):
    def __init__(self, source):
        super().__init__()
        self.url = f"tcp://127.0.0.1:{free_port()}"
        self.settings = f'[engines.far]\nurl = "{self.url}"\ntls_folder = "{self.folder}"\ngpus = []\n'
        self.installation = find_installation(Catalog(), source, "rtx-1.6")
        # One self-signed certificate serves as authority, server and client.
        subprocess.run([*CERTIFICATE.split(), "-keyout", "key.pem", "-out", "cert.pem"], cwd=self.folder, check=True)
        shutil.copy(self.folder / "cert.pem", self.folder / "ca.pem")
        # In memory, the image arrives and goes in a fraction of the time.
        (self.folder / "data").mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", self.folder / "data"], check=True)
        self.start()
        self.copy_image(source.docker_host, self.installation.image)

    def start(self):
        files = {"cacert": "ca", "cert": "cert", "key": "key"}
        tls = (f"--tls{option}={self.folder}/{name}.pem" for option, name in files.items())
        super().start("--host", self.url, "--tlsverify", *tls)


ENGINE = pytest.StashKey[FarEngine]()


@pytest.fixture
def far_engine(request, docker_host, docker_runners):
    """One for the whole run, whichever modules import it, since copying the image is slow."""
    if os.geteuid() != 0 or not shutil.which("dockerd"):
        missing("dockerd, and root to start it")
    stash = request.config.stash
    if ENGINE not in stash:
        stash[ENGINE] = FarEngine(Site(folder=str(docker_runners), docker_host=docker_host))
        request.config.add_cleanup(stash[ENGINE].close)
    return stash[ENGINE]
