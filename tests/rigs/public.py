"""A server as a team would run it: behind a proxy, under a prefix, with a token and an OIDC provider."""

import httpx
import pytest

from core.examples.catalog import FOLDER
from core.examples.shapes import draw_scene
from core.sharing.tokens import access_token
from tests.rigs.browser import Server, free_port
from tests.rigs.homes import Bench
from tests.rigs.oidc import Provider
from tests.rigs.proxy import Proxy

DETECTOR = FOLDER / "shapes-detector.onnx"


class Public:
    """`comparison` is a finished one, of a detector on `pictures`. `api` is the owner's client."""

    def __init__(self, folder, runners):
        self.provider, port = Provider(), free_port()
        settings = "idle_exit_s = 900\n[access]\nmax_upload_mb = 8\n" + self.provider.settings("@team.example")
        self.bench = Bench(folder / "home", runners, settings=settings)
        self.pictures = [folder / f"scene-{seed}.png" for seed in range(2)]
        for seed, path in enumerate(self.pictures):
            draw_scene(seed)[0].save(path)
        started = self.bench.create(DETECTOR, pictures=self.pictures, runners=["ort"])
        self.proxy = Proxy(port, "/tools/trtdiff")
        self.url = self.proxy.url
        self.server = Server(self.bench, "--public-url", self.url, port=port)
        self.comparison = self.bench.finish(started).comparison
        self.token = access_token(self.bench.home)
        self.api = httpx.Client(base_url=f"{self.url}/api/", headers={"Authorization": f"Bearer {self.token}"})
        self.api.timeout = 120

    def link(self, **wishes):
        return self.api.post(f"comparisons/{self.comparison.id}/links", json=wishes).raise_for_status().json()

    def close(self):
        for part in self.api, self.server, self.proxy, self.provider, self.bench:
            part.close()


@pytest.fixture(scope="session")
def public(tmp_path_factory, venv_runners):
    running = Public(tmp_path_factory.mktemp("public"), venv_runners)
    yield running
    running.close()
