"""Every runner that has an id: the releases in catalog.toml, the built-in reference, and the user's own."""

import difflib
import functools
import importlib.metadata
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from runners.job import Product
from runners.records import Record, StrictRecord
from runners.runner import PRODUCT_NAMES, Runner, release_of

BUILTIN = "ort"


class UnknownRunner(Exception):
    """No runner has this id. The message suggests one that does."""


def check_own_id(runner_id: str) -> str:
    """An id also names a folder and an image."""
    if runner_id == BUILTIN:
        raise ValueError(f"{BUILTIN} is the built-in reference, so give your own runner another id")
    if len(runner_id) > 64 or not re.fullmatch(r"[a-z0-9]+([._-][a-z0-9]+)*", runner_id):
        raise ValueError(
            "a runner's id is up to 64 lower-case letters and digits, separated by . - or _, as in ngc-25.12"
        )
    return runner_id


OwnRunnerId = Annotated[str, AfterValidator(check_own_id)]


class OwnRunner(StrictRecord):
    """An entry under [runners] in the settings file."""

    python: str | None = None
    ssh: str | None = None
    """The board that has this Python, as ssh takes it."""
    image: str | None = None
    product: Product | None = None
    version: Annotated[str, Field(pattern=r"^\d+(\.\w+)*$")] | None = None
    """A pin, whole or only its first numbers."""
    label: str | None = None
    environment: dict[str, str] = {}

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.ssh is not None and not re.fullmatch(r"\w[\w.@:/%+\[\]-]{0,255}", self.ssh):
            raise ValueError(
                "ssh takes user@host, user@host:port or a name from ~/.ssh/config. Put options in that file"
            )
        if self.ssh and not self.python:
            raise ValueError('a board needs python, its interpreter\'s path there, such as python = "/usr/bin/python3"')
        if bool(self.python) == bool(self.image):
            raise ValueError("give either python (an interpreter's path) or image (a Docker image's name)")
        return self


class Entry(Record):
    """A runner, and what installing it takes. The built-in runner and the user's own have nothing to download."""

    runner: Runner
    packages: tuple[str, ...] = ()
    """Requirements, as pip takes them."""
    python_minors: tuple[int, int] | None = None
    """The oldest and newest Python 3 that will do."""
    download_mb: int = 0
    """Roughly."""
    download_hint: str = ""
    """What to tell someone whose download has failed."""
    licence: str | None = None
    licence_url: str | None = None
    own: OwnRunner | None = None


class _Release(Record):
    name: str
    pin: str
    cuda: tuple[int | None, ...] = (None,)
    python: tuple[int, int]
    numpy: str = "numpy"
    packages: tuple[str, ...] = ()
    download_mb: int = 0
    download_hint: str = ""


class _Product(Record):
    prefix: str
    package: str
    download_mb: int
    licence: str
    licence_url: str
    releases: tuple[_Release, ...]


class _File(Record):
    featured: tuple[str, ...]
    products: dict[Product, _Product]


@functools.cache
def _file() -> _File:
    return _File.model_validate(tomllib.loads(Path(__file__).with_name("catalog.toml").read_text(encoding="utf-8")))


def _entry(product: Product, release: _Release, cuda: int | None) -> Entry:
    facts, plain = _file().products[product], cuda == release.cuda[-1]
    # All three parts are named, because the front ends before 10.14 declare no dependencies.
    names = [f"{facts.package}-cu{cuda}{part}" for part in ("", "-bindings", "-libs")] if cuda else [facts.package]
    return Entry(
        runner=Runner(
            id=f"{facts.prefix}-{release.name}" + ("" if plain else f"-cu{cuda}"),
            product=product,
            version=release.pin,
            cuda=cuda,
            label=f"{PRODUCT_NAMES[product]} {release.name}" + ("" if plain else f" (CUDA {cuda})"),
        ),
        packages=(*(release.packages or (f"{name}=={release.pin}" for name in names)), release.numpy),
        python_minors=release.python,
        download_mb=release.download_mb or facts.download_mb,
        download_hint=release.download_hint,
        licence=facts.licence,
        licence_url=facts.licence_url,
    )


@functools.cache
def published() -> dict[str, Entry]:
    """Return the releases under each spelling of their ids: trt-10.14 is also trt-10.14.1 and trt-10.14-cu13."""
    entries = {}
    for product, facts in _file().products.items():
        for release in facts.releases:
            numbers = release_of(release.pin)
            for cuda in release.cuda:
                entry = _entry(product, release, cuda)
                for name in (release.name, ".".join(map(str, numbers[:3])), ".".join(map(str, numbers))):
                    if cuda:
                        entries[f"{facts.prefix}-{name}-cu{cuda}"] = entry
                    if cuda == release.cuda[-1]:
                        entries[f"{facts.prefix}-{name}"] = entry
    return entries


@functools.cache
def _builtin() -> Entry:
    version = importlib.metadata.version("onnxruntime")
    return Entry(runner=Runner(id=BUILTIN, product="ort", version=version, label=PRODUCT_NAMES["ort"]))


def _own_entry(runner_id: str, own: OwnRunner) -> Entry:
    """An id of the catalog keeps its product and pin, whoever supplies the runtime."""
    if known := published().get(runner_id):
        return Entry(runner=known.runner.replace(label=own.label or known.runner.label), own=own)
    product = own.product or "tensorrt"
    label = own.label or f"{PRODUCT_NAMES[product]} ({runner_id})"
    return Entry(runner=Runner(id=runner_id, product=product, version=own.version, label=label), own=own)


class Catalog:
    def __init__(self, own: Mapping[str, OwnRunner] | None = None) -> None:
        entries = (_own_entry(check_own_id(runner_id), runner) for runner_id, runner in (own or {}).items())
        self._own = {entry.runner.id: entry for entry in entries}

    def get(self, runner_id: str) -> Entry:
        """Return the entry with this id. Its `runner.id` is the id's usual spelling."""
        if runner_id == BUILTIN:
            return _builtin()
        if known := published().get(runner_id):
            return self._own.get(known.runner.id, known)
        if runner_id in self._own:
            return self._own[runner_id]
        spelling = runner_id[:80].lower().replace("tensorrt-rtx", "rtx").replace("tensorrt", "trt")
        near = difflib.get_close_matches(spelling, self.ids(), n=1)
        advice = f"Did you mean {near[0]}?" if near else f"Try one of {', '.join(_file().featured)}."
        raise UnknownRunner(f"No runner has the id {runner_id[:80]!r}. {advice}")

    def ids(self) -> list[str]:
        """Return every id in its usual spelling: releases oldest first, then the built-in runner and the user's."""
        return list(dict.fromkeys([*(entry.runner.id for entry in published().values()), BUILTIN, *self._own]))

    def featured(self) -> list[Entry]:
        """Return the runners to offer first."""
        return [self.get(runner_id) for runner_id in dict.fromkeys([*_file().featured, *self._own])]

    def releases(self, product: Product) -> list[Entry]:
        """Return each release of a product under its plain id, oldest first."""
        facts = _file().products[product]
        return [self.get(f"{facts.prefix}-{release.name}") for release in facts.releases]

    def other_cuda_build(self, runner_id: str) -> Entry | None:
        """Return the same release built for the other CUDA major, if there is one."""
        runner = self.get(runner_id).runner
        if runner.cuda is None:
            return None
        other = published().get(f"{runner.id.removesuffix('-cu12')}-cu{13 if runner.cuda == 12 else 12}")
        return self.get(other.runner.id) if other else None
