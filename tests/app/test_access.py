import select
import socket

import httpx
import pytest
from streamlit.proto.BackMsg_pb2 import BackMsg
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from core.sharing.tokens import access_token, token_file
from tests.rigs.browser import Server
from tests.rigs.homes import Bench

pytest_plugins = ["tests.rigs.public"]


@pytest.fixture(scope="module")
def way_out():
    """Stands where a company's proxy would, so that a request to the outside ends here."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


@pytest.fixture(scope="module")
def local(tmp_path_factory, way_out):
    """On loopback, with a home of its own, since a test changes its settings."""
    proxy = f"http://127.0.0.1:{way_out.getsockname()[1]}"
    running = Server(Bench(tmp_path_factory.mktemp("local"), http_proxy=proxy, https_proxy=proxy))
    yield running
    running.close()


def open_socket(server, path="", **options):
    return connect(f"ws://127.0.0.1:{server.port}{path}/_stcore/stream", proxy=None, **options)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ({"Host": "[::1]:9000"}, 200),
        ({"Host": "foreign.example"}, 403),
        ({"Host": "localhost.foreign.example"}, 403),
        ({"Origin": "http://foreign.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"X-Forwarded-For": "127.0.0.1"}, 403),
    ],
)
def test_loopback_needs_no_sign_in_but_its_own_host_and_origin(local, headers, status):
    for path in "/", "/api/comparisons", "/_stcore/host-config":
        assert httpx.get(local.url + path, headers=headers).status_code == status


def test_origins_are_judged_without_asking_the_outside(local, way_out):
    with pytest.raises(InvalidStatus, match="403"):
        open_socket(local, origin="http://foreign.example")
    (settings := local.bench.path / "settings.toml").write_text('public_url = "https://gpu.example"')
    try:
        owner = {"Authorization": f"Bearer {access_token(local.bench.home)}"}
        with open_socket(local, origin="https://gpu.example", additional_headers=owner) as tab:
            assert tab.response.status_code == 101
    finally:
        settings.unlink()
    assert select.select([way_out], [], [], 0)[0] == []


def test_setting_a_public_address_closes_a_running_server_and_its_open_tabs(local):
    settings, api = local.bench.path / "settings.toml", f"{local.url}/api/comparisons"
    with open_socket(local, origin=local.url) as tab:
        try:
            settings.write_text('public_url = "https://gpu.example/trtdiff"')
            assert httpx.get(api).status_code == 401
            tab.send(BackMsg(rerun_script={"page_name": "history"}).SerializeToString())
            assert any(b"needs you to sign in" in tab.recv(60) for _ in range(50))

            old = {"Authorization": f"Bearer {local.bench.run('token').stdout.strip()}"}
            assert httpx.get(api, headers=old).status_code == 200
            assert httpx.get(f"{local.url}/trtdiff/api/comparisons", headers=old).status_code == 200
            local.bench.run("token", "--new")
            assert httpx.get(api, headers=old).status_code == 401

            settings.write_text("public_url = ")
            reply = httpx.get(api)
            assert reply.status_code == 503
            assert str(settings) not in reply.text
        finally:
            settings.unlink()


def test_the_token_is_printed_at_first_start_and_kept_private(public):
    assert public.token in public.server.log.read_text()
    assert token_file(public.bench.home).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}, {"Cookie": "_streamlit_user=forged"}])
def test_a_stranger_gets_nothing_even_from_loopback(public, headers):
    with httpx.Client(base_url=public.server.url, headers=headers) as client:
        for method, path in [
            ("GET", "/"),
            ("GET", "/media/any.png"),
            ("PUT", "/_stcore/upload_file/a/b"),
            ("PUT", f"/api/files/{'0' * 64}"),
            ("POST", "/api/comparisons"),
            ("GET", f"/api/comparisons/{public.comparison.id}/export/csv"),
        ]:
            assert client.request(method, path).status_code == 401, path
    with pytest.raises(InvalidStatus, match="403"):
        open_socket(public.server, additional_headers=headers)


def test_a_link_is_no_credential_outside_its_own_path(public):
    token = public.link()["url"].rpartition("/")[2]
    for headers in {"x-trtdiff-link": token}, {"Authorization": f"Bearer {token}"}:
        assert httpx.get(f"{public.server.url}/api/comparisons", headers=headers).status_code == 401
    for path in "static/%2e%2e/api/comparisons", "files/%2e%2e/api/comparisons", "api/comparisons":
        assert httpx.get(f"{public.server.url}/share/{token}/{path}").status_code == 403


def test_with_sign_in_the_machine_answers_to_its_own_name_only(public):
    for host, status in (socket.gethostname(), 200), ("foreign.example", 403):
        assert httpx.get(f"{public.server.url}/sign-in", headers={"Host": host}).status_code == status


@pytest.mark.parametrize("target", ["//foreign.example", "https://foreign.example", "/\\foreign.example"])
def test_sign_in_leads_only_to_own_pages(public, target):
    reply = httpx.post(f"{public.url}/sign-in", params={"next": target}, data={"token": public.token})
    assert reply.headers["location"] == "/tools/trtdiff/"
    assert "HttpOnly" in reply.headers["set-cookie"]
