"""Docker engines for tests: the shared one, and private ones that a test may kill."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from runners.container import connect
from runners.site import Site, docker_answers
from tests.paths import ROOT
from tests.rigs.needs import missing

START_TIMEOUT_S = 60


@pytest.fixture(scope="session")
def docker_host():
    """The engine that DOCKER_HOST names. Tests never use an engine that they were not given."""
    host = os.environ.get("DOCKER_HOST")
    if not host or not docker_answers(Site(folder="", docker_host=host)):
        missing("a Docker engine at DOCKER_HOST, such as unix:///var/run/docker.sock")
    return host


@pytest.fixture(scope="session")
def base_image(docker_host):
    """An image on the shared engine that has python3 and pip, and nothing else."""
    from runners.images import DEFAULT_BASE_IMAGE

    image = os.environ.get("TRTDIFF_BASE_IMAGE") or DEFAULT_BASE_IMAGE
    with connect(Site(folder="", docker_host=docker_host)) as client:
        if not client.images(image):
            client.pull(image)
    return image


class PrivateEngine:
    """An engine with no images, which keeps its state from one start to the next."""

    def __init__(self):
        # The path of a socket is limited to about 100 characters, which pytest's folders can exceed.
        self.folder = Path(tempfile.gettempdir(), f"engine-{secrets.token_hex(4)}")
        self.folder.mkdir()
        self.host = f"unix://{self.folder}/docker.sock"
        self.site = Site(folder=str(self.folder / "runners"), docker_host=self.host)
        self._process = None

    def start(self, *options):
        """Start dockerd, with more of its options if any are given."""
        for stale in ("docker.pid", "exec/containerd/containerd.pid"):
            (self.folder / stale).unlink(missing_ok=True)
        with (self.folder / "log.txt").open("ab") as log:
            command = [ROOT / ".ci/engine", self.folder, *options]
            self._process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
        deadline = time.monotonic() + START_TIMEOUT_S
        while not docker_answers(self.site):
            assert self._process.poll() is None, (self.folder / "log.txt").read_text()
            assert time.monotonic() < deadline, "The private engine did not start."
            time.sleep(0.05)
        with connect(self.site) as client:
            client.ping()

    def copy_image(self, source_host, image):
        """Bring an image over from another engine, by name or id."""
        with connect(Site(folder="", docker_host=source_host)) as source, connect(self.site) as target:
            source.timeout = target.timeout = 300
            assert not [event for event in target.load_image(source.get_image(image)) if "error" in event]

    def kill(self):
        """End it with no warning. Its containers run on until it is started again."""
        self._process.send_signal(signal.SIGKILL)
        self._process.wait()

    def close(self):
        if self._process.poll() is not None:
            self.start()
        with connect(self.site) as client:
            for container in client.containers(all=True):
                client.remove_container(container, v=True, force=True)
        self._process.terminate()
        self._process.wait()
        # An engine leaves the host's network namespace mounted, and if it was killed, its data folder too.
        subprocess.run(["umount", "--quiet", self.folder / "data", self.folder / "exec/netns/default"], check=False)
        shutil.rmtree(self.folder, ignore_errors=True)


@pytest.fixture
def private_engine(docker_host):
    """A running PrivateEngine."""
    if os.geteuid() != 0 or not shutil.which("dockerd"):
        missing("dockerd, and root to start it")
    engine = PrivateEngine()
    engine.start()
    yield engine
    engine.close()
