"""Makes a runner's image: from the catalog's pin, or from the user's own image and what that lacks."""

import functools
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from runners.catalog import Entry, published
from runners.container import TRANSFER_TIMEOUT_S, Client, ContainerLauncher, connect, image_id, kill, polled
from runners.job import Product
from runners.launch import RunnerUnavailable
from runners.probing import probe
from runners.records import digest
from runners.runner import PRODUCT_NAMES
from runners.site import Site
from runners.transcript import Stopped, Transcript

DOCKERFILE = Path(__file__).with_name("Dockerfile")
DEFAULT_BASE_IMAGE = "python:3.12-slim-bookworm"
"""A release that has no wheels for this Python gets the same image with its newest."""
CERTIFICATE_VARIABLES = ("PIP_CERT", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")
PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy", "all_proxy")
OWNER_LABEL = "trtdiff.owner"
STOP_GRACE_S = 15
RUNTIMES: dict[Product, tuple[str, ...]] = {
    "tensorrt": ("tensorrt", "libnvinfer.so.8", "libnvinfer.so.10", "libnvinfer.so.11"),
    "rtx": ("tensorrt_rtx", "libtensorrt_rtx.so.1"),
    "ort": ("onnxruntime",),
}
"""The Python module, then the libraries."""


def _owner(site: Site, entry: Entry) -> str:
    """Marks the images of one runner of one folder, so that tidying up never touches another's."""
    return digest(site.folder, entry.runner.id, entry.own and entry.own.replace(label=None))[:12]


def _repository(entry: Entry) -> str:
    return f"trtdiff/{entry.runner.id}"


def make_image(site: Site, entry: Entry, transcript: Transcript) -> str:
    """Return the image's id. What is built here lasts only until `prune_images`, unless `keep_image` is called."""
    with connect(site) as client:
        client.timeout = TRANSFER_TIMEOUT_S
        if not (entry.own and entry.own.image):
            assert entry.python_minors
            oldest, newest = entry.python_minors
            base = os.environ.get("TRTDIFF_BASE_IMAGE") or DEFAULT_BASE_IMAGE.replace("3.12", f"3.{min(newest, 12)}")
            pythons = {"OLDEST_PYTHON": str(oldest), "NEWEST_PYTHON": str(newest)}
            return _build(client, _owner(site, entry), base, entry.packages, pythons, transcript)
        name = entry.own.image
        if not image_id(client, name):
            _relay(client, lambda: client.pull(name, stream=True, decode=True), f"{name} cannot be pulled", transcript)
        if lacking := _lacking(ContainerLauncher(site, name, entry.own.environment), entry.runner.product):
            transcript.say(f"Adding {', '.join(lacking)} to {name}")
            return _build(client, _owner(site, entry), name, lacking, {"PIP_OPTIONS": "--no-deps"}, transcript)
        return image_id(client, name) or name


def _lacking(launcher: ContainerLauncher, product: Product) -> list[str]:
    """Return the packages that the worker needs beyond the image's own. The libraries are never among them."""
    found = probe(launcher, "runtime", *RUNTIMES[product])
    numpy = [] if found["has_numpy"] else ["numpy"]
    if found["has_bindings"]:
        return numpy
    if not found["release"]:
        raise RunnerUnavailable(
            f"The image {launcher.image} has no {PRODUCT_NAMES[product]} that trtdiff supports. If it holds another "
            "product, set `product`; if its libraries are off the loader's path, set LD_LIBRARY_PATH in `environment`."
        )
    fitting = [
        entry
        for entry in published().values()
        if entry.runner.product == product
        and list(entry.runner.release[:3]) == found["release"]
        and "-bindings==" in entry.packages[1]
    ]
    if not fitting:
        raise RunnerUnavailable(
            f"The image {launcher.image} has {PRODUCT_NAMES[product]} {'.'.join(map(str, found['release']))} without "
            "its Python bindings, and the catalog has none for that release. Add them to the image."
        )
    front_end, bindings, *_rest = min(fitting, key=lambda entry: entry.runner.cuda != found["cuda"]).packages
    return [front_end, bindings, *numpy]


def _build(
    client: Client, owner: str, base: str, packages: Sequence[str], arguments: dict[str, str], transcript: Transcript
) -> str:
    with tempfile.TemporaryDirectory(prefix="trtdiff-") as folder:
        shutil.copyfile(DOCKERFILE, Path(folder, DOCKERFILE.name))
        _write_pip_settings(Path(folder, "pip"))
        request = functools.partial(
            client.build,
            path=folder,
            buildargs={"BASE_IMAGE": base, "OWNER": owner, "PACKAGES": " ".join(packages), **arguments, **_proxies()},
            network_mode=os.environ.get("TRTDIFF_BUILD_NETWORK") or None,
            nocache=True,
            forcerm=True,
            rm=True,
            decode=True,
        )
        return _relay(client, request, f"The image could not be built on {base}", transcript)


def _proxies() -> dict[str, str]:
    """In both spellings, since apt reads only one. Docker keeps these arguments out of an image's history."""
    given = {name: os.environ.get(name) or os.environ.get(name.upper()) for name in PROXY_VARIABLES}
    return {spelling: value for name, value in given.items() if value for spelling in (name, name.upper())}


def _write_pip_settings(folder: Path) -> None:
    folder.mkdir()
    settings, variables = ["[global]"], ""
    for option, variable in ("index-url", "PIP_INDEX_URL"), ("extra-index-url", "PIP_EXTRA_INDEX_URL"):
        if index := os.environ.get(variable):
            settings.append(f"{option} = {index}")
    if variable := next(filter(os.environ.get, CERTIFICATE_VARIABLES), ""):
        try:
            (folder / "ca.pem").write_bytes(Path(os.environ[variable]).read_bytes())
        except OSError as error:
            raise RunnerUnavailable(
                f"{variable} names {os.environ[variable]}, which cannot be read: {error.strerror}."
            ) from error
        settings.append("cert = /tmp/pip/ca.pem")
        (folder / "apt.conf").write_text('Acquire::https::CAInfo "/tmp/pip/ca.pem";\n', encoding="utf-8")
        variables = (
            "export SSL_CERT_FILE=/tmp/pip/ca.pem REQUESTS_CA_BUNDLE=/tmp/pip/ca.pem APT_CONFIG=/tmp/pip/apt.conf"
        )
    (folder / "environment").write_text(variables, encoding="utf-8")
    (folder / "pip.conf").write_text("\n".join(settings), encoding="utf-8")


def _relay(
    client: Client, request: Callable[[], Iterable[dict[str, Any]]], failure: str, transcript: Transcript
) -> str:
    """Follow a build or a pull, and return the id of the last image that it made."""
    image, step, stopped_at = "", None, None
    with polled(client, request) as events:
        for event in events:
            # Hanging up would leave the Docker host at work while we prune. A build whose step is killed ends in order.
            if stopped_at or transcript.should_stop():
                stopped_at = stopped_at or time.monotonic()
                if time.monotonic() - stopped_at > STOP_GRACE_S:
                    raise Stopped
                if step:
                    kill(client, step)
            match event:
                case {"error": _} if stopped_at:
                    raise Stopped
                case {"stream": text} if text.startswith(" ---> Running in "):
                    step = text.split()[-1]
                case {"error": message}:
                    # That pip returned 1 adds nothing to what pip said.
                    if "returned a non-zero code" not in message:
                        transcript.say(f"error: {message}")
                    raise transcript.failure(failure)
                case {"aux": {"ID": made}}:
                    image = made
                case {"stream": text} if not text.startswith(("Step ", " ---> ", "Removing intermediate")):
                    transcript.write(text.encode())
                case {"status": status, "id": layer, "progressDetail": {"current": done, "total": total}}:
                    transcript.say(f"{status} layer {layer}: {done >> 20} of {total >> 20} MB")
    return image


def keep_image(site: Site, entry: Entry, image: str) -> None:
    with connect(site) as client:
        client.tag(image, _repository(entry), _owner(site, entry), force=True)


def prune_images(site: Site, entry: Entry) -> None:
    """Remove the stages of this runner's builds, and any image of it that was not kept."""
    with connect(site) as client:
        client.timeout = TRANSFER_TIMEOUT_S
        ours = {"dangling": True, "label": f"{OWNER_LABEL}={_owner(site, entry)}"}
        client.prune_images(ours)  # type: ignore[no-untyped-call]


def remove_image(site: Site, entry: Entry) -> None:
    """Remove our tag, and with it the image unless the user has a tag on it too."""
    tag = f"{_repository(entry)}:{_owner(site, entry)}"
    with connect(site) as client:
        client.timeout = TRANSFER_TIMEOUT_S
        if image_id(client, tag):
            client.remove_image(tag)


def gives_gpus(site: Site) -> bool:
    """Whether the Docker host seems to have the NVIDIA Container Toolkit."""
    with connect(site) as client:
        facts = client.info()
    if "nvidia" in facts["Runtimes"] or any("nvidia" in str(device) for device in facts.get("DiscoveredDevices") or ()):
        return True
    return site.docker_url.startswith("unix://") and shutil.which("nvidia-container-runtime-hook") is not None
