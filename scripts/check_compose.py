"""Start deploy/compose.yaml, make a comparison through its proxy, and check that it survives `down` and `up`.

    DOCKER_HOST=unix:///var/run/docker.sock python scripts/check_compose.py [--stand-ins BASE_IMAGE]

It needs docker and docker-compose, and takes minutes. It has its own project and volumes, listens only on loopback,
and asks for no GPU. Without a registry, --stand-ins makes both base images from a local Debian image that has Python,
such as that of .ci/base-image, and from the caddy program on the PATH.
"""

import argparse
import json
import os
import secrets
import shutil
import ssl
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

ROOT = Path(__file__).absolute().parent.parent
PROJECT = f"trtdiff-check-{secrets.token_hex(3)}"
NETWORK = os.environ.get("TRTDIFF_BUILD_NETWORK", "default")
OVERRIDE = """
services:
  app:
    build:
      network: {network}
      args: {{ BASE_IMAGE: "{python}" }}
    deploy: !reset null
    volumes: ["{socket}:/var/run/docker.sock"]
  proxy:
    image: {caddy}
    ports: !override ["127.0.0.1::443"]
"""
STAND_INS = {
    "python": "COPY ca.pem /ca.pem\nENV PIP_CERT=/ca.pem PIP_COMPILE=0",
    "caddy": 'COPY caddy /usr/bin/\nENV XDG_DATA_HOME=/data\nCMD ["caddy", "run", "--config", "/etc/caddy/Caddyfile"]',
}


def run(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def make_stand_ins(base: str, folder: Path) -> dict[str, str]:
    shutil.copy(shutil.which("caddy") or sys.exit("--stand-ins needs caddy on the PATH."), folder)
    shutil.copy(os.environ.get("PIP_CERT", "/etc/ssl/certs/ca-certificates.crt"), folder / "ca.pem")
    for name, steps in STAND_INS.items():
        (folder / "Dockerfile").write_text(f"FROM {base}\n{steps}\n")
        run("docker", "build", "--quiet", "--tag", f"trtdiff-stand-in-{name}", folder)
    return {name: f"trtdiff-stand-in-{name}" for name in STAND_INS}


def check(compose: list[object]) -> None:
    def trtdiff(*arguments: str) -> str:
        return run(*compose, "exec", "-T", "app", "trtdiff", *arguments)

    def through_proxy(path: str) -> httpx.Response:
        url = f"https://localhost:{run(*compose, 'port', 'proxy', 443).rpartition(':')[2]}{path}"
        headers = {"Authorization": f"Bearer {token}", "Host": "localhost"}
        for _ in range(20):
            try:
                return httpx.get(url, headers=headers, verify=trusted, trust_env=False, timeout=60).raise_for_status()
            except httpx.ConnectError:
                time.sleep(1)
        sys.exit("The proxy does not answer.")

    run(*compose, "up", "--detach", "--build", "--wait")
    run(*compose, "cp", ROOT / "core/examples/gridsample-opset20.onnx", "app:/tmp/model.onnx")
    made = json.loads(trtdiff("compare", "/tmp/model.onnx", "--runner=ort", "--json"))
    token = trtdiff("token")
    root = run(*compose, "exec", "-T", "proxy", "cat", "/data/caddy/pki/authorities/local/root.crt")
    trusted = ssl.create_default_context(cadata=root)
    address = f"/api/comparisons/{made['id']}"
    before = through_proxy(address).json(), through_proxy(f"{address}/cells/1/log").content
    assert [cell["verdict"] for cell in before[0]["cells"]] == ["match"] and before[1]

    run(*compose, "down")
    run(*compose, "up", "--detach", "--wait")
    assert (through_proxy(address).json(), through_proxy(f"{address}/cells/1/log").content) == before
    print(trtdiff("doctor"))
    print("The comparison, its log, the token and the certificate authority survived the restart.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stand-ins", metavar="BASE_IMAGE")
    base = parser.parse_args().stand_ins
    if not (host := os.environ.get("DOCKER_HOST", "")).startswith("unix://"):
        sys.exit("Set DOCKER_HOST to the unix:// socket of the Docker host to use.")
    socket = Path(host.removeprefix("unix://"))
    os.environ.update(TRTDIFF_DOMAIN="localhost", TRTDIFF_TLS="internal", DOCKER_GID=str(socket.stat().st_gid))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        images = make_stand_ins(base, folder) if base else {"python": "python:3.12-slim-bookworm", "caddy": "caddy:2"}
        (override := folder / "override.yaml").write_text(OVERRIDE.format(network=NETWORK, socket=socket, **images))
        compose: list[object] = ["docker-compose", "-p", PROJECT, "-f", ROOT / "deploy/compose.yaml", "-f", override]
        try:
            check(compose)
        except (subprocess.CalledProcessError, httpx.HTTPError):
            print(run(*compose, "logs", "--tail=30"))
            raise
        finally:
            run(*compose, "down", "--volumes", "--rmi=local")


if __name__ == "__main__":
    main()
