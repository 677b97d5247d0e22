"""The launcher for a Docker image, on a local or remote Docker host. No other module imports the Docker SDK."""

import contextlib
import grp
import http.client
import io
import queue
import re
import shutil
import signal
import tarfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import docker
import paramiko  # type: ignore[import-untyped]
import requests
import urllib3
from docker.errors import APIError, DockerException, ImageNotFound, NotFound
from docker.tls import TLSConfig
from docker.types import CancellableStream, DeviceRequest, LogConfig, Ulimit

from runners.archive import pack, unpack_result
from runners.gpus import ALL_GPUS
from runners.launch import RESULT_FOLDER, Exit, Launch, RunnerUnavailable
from runners.process import POLL_S, signal_exit
from runners.site import Site

Item = TypeVar("Item")

LABEL = "trtdiff.launch"
NOBODY = 65534
GPU_GROUPS, DEBIAN_VIDEO_GROUP = ("video", "render"), 44
VOLUME, JOB_FOLDER = "/trtdiff", "job"
CALL_TIMEOUT_S, TRANSFER_TIMEOUT_S, HEARTBEAT_S = 30, 900, 10
BACKLOG_ITEMS = 256
ENTRYPOINT = ("/bin/sh", "-c", 'exec python3 "$@" 2>&1', "sh")
"""The Docker host carries standard output and error apart, which would shuffle the lines of a log."""
ENGINE_ERRORS = (
    DockerException,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
    http.client.HTTPException,
    paramiko.SSHException,
    paramiko.ssh_exception.NoValidConnectionsError,
    tarfile.ReadError,
    ConnectionError,
    TimeoutError,
)


class Client(docker.APIClient):
    def merge_environment_settings(self, *arguments: Any, **options: Any) -> Any:
        """Ignore REQUESTS_CA_BUNDLE and the proxy variables, which would overrule the Docker host's own ca.pem."""
        self.trust_env = False
        return super().merge_environment_settings(*arguments, **options)


@contextlib.contextmanager
def connect(site: Site) -> Iterator[Client]:
    """Yield a client of the site's Docker host. Whatever goes wrong with the Docker host becomes RunnerUnavailable."""
    try:
        client = Client(site.docker_url, timeout=CALL_TIMEOUT_S, tls=_tls(site))
    except (*ENGINE_ERRORS, OSError) as error:
        raise RunnerUnavailable(f"The Docker host at {site.docker_url} does not answer: {_cause(error)}.") from error
    try:
        if any("Podman" in part["Name"] for part in client.version().get("Components") or ()):
            raise RunnerUnavailable(
                f"The engine at {site.docker_url} is Podman, which trtdiff does not support. "
                "Use Docker, or install the runner with --via venv."
            )
        yield client
    except APIError as error:
        raise RunnerUnavailable(_explain_refusal(site, str(error.explanation))) from error
    except ENGINE_ERRORS as error:
        raise RunnerUnavailable(f"The Docker host at {site.docker_url} went away: {_cause(error)}.") from error
    finally:
        client.close()


def _tls(site: Site) -> TLSConfig | bool:
    if not site.tls_folder:
        return False
    ca, cert, key = (str(Path(site.tls_folder).expanduser() / f"{name}.pem") for name in ("ca", "cert", "key"))
    return TLSConfig(client_cert=(cert, key), ca_cert=ca, verify=True)


def _cause(error: BaseException) -> str:
    """The SDK wraps the one useful sentence in four layers."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return (getattr(error, "strerror", None) or str(error) or type(error).__name__).rstrip(".")


def _explain_refusal(site: Site, explanation: str) -> str:
    if "could not select device driver" in explanation or "failed to discover GPU vendor" in explanation:
        return (
            f"The Docker host at {site.docker_url} cannot give a container a GPU. Install the NVIDIA Container "
            "Toolkit on its host and restart Docker, or install the runner with --via venv."
        )
    return f"The Docker host at {site.docker_url} refused: {explanation}"


def image_id(client: Client, image: str) -> str | None:
    try:
        return str(client.inspect_image(image)["Id"])  # type: ignore[no-untyped-call]
    except NotFound:
        return None


@contextlib.contextmanager
def polled(client: Client, request: Callable[[], Iterable[Item]]) -> Iterator[Iterator[Item | None]]:
    """Open one of the SDK's streams, which block forever, as one that yields None whenever it has been quiet."""
    responses: list[requests.Response] = []
    client.hooks["response"] = [lambda response, **_: responses.append(response)]
    try:
        stream = request()
    finally:
        client.hooks["response"] = []
    backlog: queue.Queue[Item] = queue.Queue(BACKLOG_ITEMS)
    failures: list[Exception] = []
    finished, abandoned = threading.Event(), threading.Event()

    def read() -> None:
        try:
            for item in stream:
                while not abandoned.is_set():
                    with contextlib.suppress(queue.Full):
                        backlog.put(item, timeout=POLL_S)
                        break
        except Exception as error:  # Raised again in the caller's thread.
            failures.append(error)
        finished.set()

    def items() -> Iterator[Item | None]:
        while not (finished.is_set() and backlog.empty()):
            try:
                yield backlog.get(timeout=POLL_S / 4)
            except queue.Empty:
                yield None
        if failures:
            raise ConnectionError from failures[0]

    threading.Thread(target=read, name="docker-stream", daemon=True).start()
    try:
        yield items()
    finally:
        abandoned.set()
        # Hanging up is what cancels a build. The SDK cannot do it over ssh, nor to a stream that has ended.
        with contextlib.suppress(DockerException, OSError, AttributeError):
            CancellableStream(iter(()), responses[0]).close()


def remove_containers(site: Site, name_prefix: str) -> None:
    with connect(site) as client:
        for container in client.containers(all=True, filters={"label": LABEL}):
            if container["Labels"][LABEL].startswith(name_prefix):
                _remove(client, container["Id"])


def kill(client: Client, container: str) -> None:
    with contextlib.suppress(APIError):  # It may just have ended by itself.
        client.kill(container)


def _remove(client: Client, container: str) -> None:
    with contextlib.suppress(NotFound):
        client.remove_container(container, v=True, force=True)


@dataclass(frozen=True)
class ContainerLauncher:
    site: Site
    image: str
    environment: Mapping[str, str] = field(default_factory=dict)

    def run(self, launch: Launch, on_output: Callable[[bytes], None], should_stop: Callable[[], bool]) -> Exit:
        shutil.rmtree(launch.folder / RESULT_FOLDER, ignore_errors=True)
        (launch.folder / RESULT_FOLDER).mkdir()
        name = re.sub(r"[^\w.-]", "-", launch.name, flags=re.ASCII)
        with connect(self.site) as client:
            _remove(client, name)
            container = self._create(client, name, launch)
            try:
                client.timeout = TRANSFER_TIMEOUT_S
                client.put_archive(container, VOLUME, pack(launch.folder, JOB_FOLDER, NOBODY))
                client.timeout = CALL_TIMEOUT_S
                return _run(client, container, launch, on_output, should_stop)
            finally:
                # A Docker host that has gone keeps its container until the next sweep.
                with contextlib.suppress(*ENGINE_ERRORS):
                    _remove(client, container)

    def _create(self, client: Client, name: str, launch: Launch) -> str:
        environment = {"HOME": "/tmp", "PYTHONUNBUFFERED": "1", **self.environment}
        # NGC's images ask for every GPU through this variable.
        visible, with_gpu = gpu_request(self.site, client.info(), launch.gpu) if launch.gpu else ("void", {})
        environment["NVIDIA_VISIBLE_DEVICES"] = visible
        environment["NVIDIA_DRIVER_CAPABILITIES"] = "compute,utility"
        memory_bytes = launch.limits.memory_mb << 20
        confinement = client.create_host_config(
            network_mode="none",
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            read_only=True,
            tmpfs={"/tmp": "exec,mode=1777"},
            init=True,
            mem_limit=memory_bytes,
            memswap_limit=memory_bytes,
            pids_limit=launch.limits.processes,
            ulimits=[Ulimit(name="core", soft=0, hard=0)],
            log_config=LogConfig(type="none"),
            **with_gpu,
        )
        try:
            created = client.create_container(
                self.image,
                name=name,
                entrypoint=list(ENTRYPOINT),
                command=list(launch.arguments),
                user=f"{NOBODY}:{NOBODY}",
                working_dir=f"{VOLUME}/{JOB_FOLDER}",
                volumes=[VOLUME],
                environment=environment,
                labels={LABEL: launch.name},
                healthcheck={"test": ["NONE"]},
                host_config=confinement,
                use_config_proxy=False,
            )
        except ImageNotFound as error:
            raise RunnerUnavailable(
                f"The runner's image is no longer on the Docker host at {self.site.docker_url}. "
                "Install the runner again."
            ) from error
        return str(created["Id"])


def gpu_request(site: Site, engine: Mapping[str, Any], gpu: str) -> tuple[str, dict[str, Any]]:
    """Return NVIDIA_VISIBLE_DEVICES and the options that give a container a GPU. `engine` is the host's own info."""
    # Device files may be open only to these groups. They go by number, since an image need not know their names.
    groups = {DEBIAN_VIDEO_GROUP}
    if site.docker_url.startswith("unix://"):
        groups = {group.gr_gid for group in grp.getgrall() if group.gr_name in GPU_GROUPS}
    options: dict[str, Any] = {"group_add": sorted(map(str, groups))}
    # A Jetson has one GPU, which NVIDIA's toolkit does not know by its UUID.
    is_jetson = "tegra" in engine.get("KernelVersion", "")
    gpu = ALL_GPUS if is_jetson else gpu
    if (device := f"nvidia.com/gpu={gpu}") in {found["ID"] for found in engine.get("DiscoveredDevices") or ()}:
        return "void", options | {"device_requests": [DeviceRequest(driver="cdi", device_ids=[device])]}
    if "nvidia" in engine["Runtimes"]:
        options["runtime"] = "nvidia"
        if is_jetson:  # There the toolkit works only as a runtime, and refuses a device request.
            return gpu, options
    which: dict[str, Any] = {"count": -1} if gpu == ALL_GPUS else {"device_ids": [gpu]}
    return gpu, options | {"device_requests": [DeviceRequest(capabilities=[["gpu"]], **which)]}


def _run(
    client: Client, container: str, launch: Launch, on_output: Callable[[bytes], None], should_stop: Callable[[], bool]
) -> Exit:
    unsent = set(launch.signals)

    def answer(chunk: bytes) -> None:
        on_output(chunk)
        for name in [name for name in unsent if (launch.folder / name).exists()]:
            unsent.remove(name)
            _send_signal(client, container, name)

    # Attached before the start, since the Docker host keeps no log to catch up from.
    with polled(client, lambda: _frames(client.attach_socket(container))) as output:
        client.start(container)
        ended_by_us = _follow(client, container, output, launch.limits.timeout_s, answer, should_stop)
    try:
        code = client.wait(container, timeout=CALL_TIMEOUT_S)["StatusCode"]
        state = client.inspect_container(container)["State"]
        if state["Status"] in ("removing", "dead"):
            return signal_exit(signal.SIGKILL)
    except NotFound:  # Removed from outside, results and all.
        return signal_exit(signal.SIGKILL)
    with contextlib.suppress(NotFound):
        unpack_result(client.get_archive(container, f"{VOLUME}/{JOB_FOLDER}/{RESULT_FOLDER}")[0], launch.folder)
    if ended_by_us:
        return ended_by_us
    if state["OOMKilled"] and code:
        return Exit(cause="out_of_memory")
    # The init process reports its child's signal as a shell does.
    return signal_exit(code - 128) if 128 < code < 128 + signal.NSIG else Exit(cause="exited", code=code)


def _send_signal(client: Client, container: str, name: str) -> None:
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo(name))
    with contextlib.suppress(NotFound):  # Removed from outside while it waited.
        client.put_archive(container, f"{VOLUME}/{JOB_FOLDER}", packed.getvalue())


def _frames(attached: Any) -> Iterator[bytes]:
    """Yield the output. The SDK's own reader polls beneath TLS, and so holds each line back until the next."""
    connection = getattr(attached, "_sock", attached)
    connection.settimeout(None)
    with connection.makefile("rb") as file:
        while len(header := file.read(8)) == 8:
            yield file.read(int.from_bytes(header[4:]))


def _follow(
    client: Client,
    container: str,
    output: Iterable[bytes | None],
    timeout_s: float,
    on_output: Callable[[bytes], None],
    should_stop: Callable[[], bool],
) -> Exit | None:
    """Pass the output on until it ends. Return why the container was killed, if it was killed here."""
    started = checked = pinged = time.monotonic()
    ended: Exit | None = None
    for chunk in output:
        if chunk:
            on_output(chunk)
        now = time.monotonic()
        if now - pinged > HEARTBEAT_S:  # A host that has lost power closes no connection.
            client.ping()
            pinged = now
        if ended or now - checked < POLL_S:
            continue
        checked = now
        if (stopped := should_stop()) or now - started > timeout_s:
            ended = Exit(cause="stopped" if stopped else "timeout")
            kill(client, container)
    return ended
