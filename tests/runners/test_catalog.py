import functools
import re
import subprocess
import sys

import pytest
from pydantic import ValidationError

from runners.catalog import Catalog, OwnRunner, UnknownRunner, published
from runners.environments import choose_python

CATALOG = Catalog()


def ids(entries):
    return [entry.runner.id for entry in entries]


@pytest.mark.parametrize(
    ("runner_id", "requirement"),
    [
        ("trt-10.8", "tensorrt-cu12==10.8.0.43"),
        ("trt-10.13", "tensorrt-cu13==10.13.3.9.post1"),
        ("trt-10.14", "tensorrt-cu13==10.14.1.48.post1"),
        ("trt-10.14-cu12", "tensorrt-cu12==10.14.1.48.post1"),
        ("trt-10.16.0", "tensorrt-cu13==10.16.0.72"),
        ("trt-10.16", "tensorrt-cu13==10.16.1.11"),
        ("trt-11.1", "tensorrt-cu13==11.1.0.106"),
        ("trt-11.4", "tensorrt-cu13==11.4.0.106"),
        ("rtx-1.7-cu12", "tensorrt-rtx-cu12==1.7.1.116"),
        ("ort-1.20", "onnxruntime==1.20.1"),
    ],
)
def test_ids_keep_their_pins(runner_id, requirement):
    entry = CATALOG.get(runner_id)
    assert (entry.runner.id, entry.packages[0]) == (runner_id, requirement)
    assert entry.download_mb and entry.licence and entry.licence_url


@pytest.mark.parametrize("spelling", ["trt-10.14-cu13", "trt-10.14.1", "trt-10.14.1.48"])
def test_a_longer_spelling_names_the_same_runner(spelling):
    assert CATALOG.get(spelling) == CATALOG.get("trt-10.14")


def test_releases_come_oldest_first():
    releases = [entry.runner.release for entry in CATALOG.releases("tensorrt")]
    assert releases == sorted(set(releases))
    assert ids(CATALOG.releases("rtx")) == ["rtx-1.4", "rtx-1.5", "rtx-1.6", "rtx-1.7"]


def test_a_release_names_its_other_cuda_build():
    assert CATALOG.other_cuda_build("trt-10.14").runner.label == "TensorRT 10.14 (CUDA 12)"
    assert CATALOG.other_cuda_build("trt-10.14-cu12").runner.id == "trt-10.14"
    assert (
        CATALOG.other_cuda_build("trt-10.8")
        is CATALOG.other_cuda_build("ort")
        is CATALOG.other_cuda_build("ort-1.20")
        is None
    )


@pytest.mark.parametrize(
    ("typed", "advice"), [("trt10.14", "mean trt-10.14"), ("TensorRT-11.4", "mean trt-11.4"), ("../x", "one of trt-")]
)
def test_an_unknown_id_gets_a_suggestion(typed, advice):
    with pytest.raises(UnknownRunner, match=advice):
        CATALOG.get(typed)


def test_own_runners_are_featured_and_cannot_repoint_a_pin():
    catalog = Catalog({"ngc": OwnRunner(image="ngc:1"), "rtx-1.5": OwnRunner(python="python3", version="1.6")})
    assert ids(catalog.featured()) == [*ids(CATALOG.featured()), "ngc"]
    assert catalog.get("rtx-1.5").runner == CATALOG.get("rtx-1.5").runner
    assert catalog.get("rtx-1.5").packages == ()
    assert catalog.get("ngc").runner.version is None


@pytest.mark.parametrize(
    "fields", [{}, {"python": "a", "image": "b"}, {"python": "a", "pyhton": "b"}, {"image": "a", "version": "latest"}]
)
def test_a_faulty_own_entry_is_refused(fields):
    with pytest.raises(ValidationError):
        OwnRunner(**fields)


@pytest.mark.parametrize("runner_id", ["ort", "../up", "My Runner", ""])
def test_an_own_id_must_be_fit_to_name_a_folder(runner_id):
    with pytest.raises(ValueError, match="id"):
        Catalog({runner_id: OwnRunner(python="python3")})


def test_uv_is_asked_for_another_python_only_where_this_one_has_no_wheels():
    entry, minor = CATALOG.get("trt-10.8"), sys.version_info.minor
    assert choose_python(entry.replace(python_minors=(10, minor))) == sys.executable
    assert choose_python(entry.replace(python_minors=(10, minor - 1))) == f"cpython>=3.10,<3.{minor}"


@functools.cache
def versions_on_index(package):
    python = "3.10" if package in ("tensorrt", "tensorrt-bindings") else "3.12"
    command = [sys.executable, "-m", "pip", "index", "versions", "--python-version", python, package]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return re.search(r"Available versions: (.*)", listing)[1].split(", ")


@pytest.mark.index
def test_every_pin_is_on_the_index():
    pins = {tuple(package.split("==")) for entry in published().values() for package in entry.packages[:-1]}
    pins.remove(("tensorrt-libs", "8.6.1"))  # Only NVIDIA's own index has it.
    assert [(name, version) for name, version in sorted(pins) if version not in versions_on_index(name)] == []
