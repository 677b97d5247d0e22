"""A real S3 server on loopback: SeaweedFS."""

import shutil
import socket
import subprocess

import pytest

from tests.rigs.browser import free_port
from tests.rigs.homes import eventually
from tests.rigs.needs import missing

ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "trtdiff",
    "AWS_SECRET_ACCESS_KEY": "only-for-tests",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def listens(port):
    with socket.socket() as knock:
        return knock.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def s3_url(tmp_path, monkeypatch):
    """The address of an empty place in a bucket. This process and its children have the variables to reach it."""
    if not shutil.which("weed"):
        missing("SeaweedFS's weed on the PATH")
    import s3fs

    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    for name, value in (ENVIRONMENT | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}"}).items():
        monkeypatch.setenv(name, value)
    (folder := tmp_path / "s3").mkdir()
    command = [
        "weed", "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0",
        "-master.telemetry=false", "-master.volumeSizeLimitMB=16", "-master.raftHashicorp", "-volume.max=20",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]  # fmt: skip
    with (folder / "log.txt").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        eventually(lambda: server.poll() is not None or listens(ports["s3.port"]), "SeaweedFS")
        assert server.poll() is None, (folder / "log.txt").read_text()
        s3fs.S3FileSystem(skip_instance_cache=True).mkdir("team")
        yield "s3://team/trtdiff"
    finally:
        server.kill()
        server.wait()
        s3fs.S3FileSystem.clear_instance_cache()
