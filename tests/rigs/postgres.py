"""A real PostgreSQL on loopback, and teams of workers on it. Import the fixtures where they are used."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from core.jobs.slots import all_slots
from tests.rigs.browser import free_port
from tests.rigs.homes import Bench, eventually
from tests.rigs.needs import missing

NOBODY = 65534


class Postgres:
    def __init__(self):
        found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
        if not found[0]:
            missing("PostgreSQL's initdb")
        self.programs, self.port = Path(found[0]).parent, free_port()
        # It refuses to run as root, and another user cannot enter pytest's folders.
        self.folder = Path(tempfile.mkdtemp(prefix="postgres-"))
        self._as = {"cwd": self.folder} | ({"user": NOBODY, "group": NOBODY} if os.geteuid() == 0 else {})
        if os.geteuid() == 0:
            os.chown(self.folder, NOBODY, NOBODY)
        initdb = [self.programs / "initdb", "data", "--username=trtdiff", "--auth=trust", "--no-sync", "-EUTF8"]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **self._as)
        self.start()

    def url(self, name):
        return f"postgresql://trtdiff@127.0.0.1:{self.port}/{name}"

    def start(self):
        command = [self.programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F"]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self._as)
        ready = [self.programs / "pg_isready", "--quiet", "--dbname", self.url("postgres")]
        eventually(lambda: subprocess.run(ready, check=False).returncode == 0, "PostgreSQL")

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    def new_database(self):
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


class Team:
    """One database and one shared folder. `client` is a home that runs nothing itself, as the server's is."""

    def __init__(self, database_url, folder, dead_after_s=600, files_url=None):
        self.folder, self.workers = folder, {}
        (folder / "shared").mkdir()
        files_url = files_url or folder / "shared"
        self.settings = f'database_url = "{database_url}"\nfiles_url = "{files_url}"\ndead_after_s = {dead_after_s}\n'
        self.client = Bench(folder / "client", settings=self.settings)

    def host(self, name, runners=None, settings="", **environment):
        return Bench(self.folder / name, runners, settings=self.settings + settings, **environment)

    def start_worker(self, host):
        name = host.path.name
        with (host.path / "worker.log").open("a") as log:
            self.workers[name] = host.start("worker", "--name", name, stdout=log, stderr=log)

    def wait_for_workers(self):
        def joined():
            for name, process in self.workers.items():
                assert process.poll() is None, (self.folder / name / "worker.log").read_text()
            return {slot.host for slot in all_slots(self.client.home) if slot.alive} >= self.workers.keys()

        eventually(joined, "the workers")

    def stop_worker(self, name, how=signal.SIGKILL):
        process = self.workers.pop(name)
        process.send_signal(how)
        return process.wait()

    def close(self):
        for name in list(self.workers):
            self.stop_worker(name)


@pytest.fixture(scope="module")
def postgres():
    server = Postgres()
    yield server
    server.stop()
    shutil.rmtree(server.folder)


@pytest.fixture
def team(postgres, tmp_path):
    made = Team(postgres.new_database(), tmp_path)
    yield made
    made.close()
