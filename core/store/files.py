"""Files named by their SHA-256. They are written atomically, and checked against their names before they are used.

A picture's tensor may be kept as HASH.pixels instead, where HASH is still that of its .npy file.
"""

import contextlib
import errno
import hashlib
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from core.errors import NotFound
from core.store.pixels import Pixels, is_sealed
from core.store.shared import OWNER, SharedFiles, Stored
from runners.worker import PIXELS, load_input

HASH = re.compile(r"[0-9a-f]{64}")
ABSENT = "0" * 64
"""Stands for a file that a bundle left out. No file has this hash."""
MAX_REMEMBERED = 200_000

new_files: ContextVar[dict[Path, int]] = ContextVar("new_files")
"""Where this is set, it collects the files that were not stored before, with their modification times."""


class Damaged(OSError):
    """A stored file is missing, or no longer has the contents that it was stored with."""

    def __init__(self, sha: str, state: str) -> None:
        self.sha, self.state = sha, state
        super().__init__(errno.EIO, f"The stored file {sha[:12]} is {state}. trtdiff doctor says how to repair it")

    def __str__(self) -> str:
        return str(self.strerror)


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def save_array(path: Path, array: NDArray[Any]) -> None:
    with path.open("wb") as file:
        # Given a real file, NumPy writes it in C, and the error does not say that the disk is full.
        np.save(SimpleNamespace(write=file.write), np.asarray(array, order="C"))


def _hash_array(array: NDArray[Any]) -> str:
    """Return the hash of the .npy file that would hold this array."""
    hashed, array = hashlib.sha256(), np.asarray(array, order="C")
    header = np.lib.format.header_data_from_array_1_0(array)
    np.lib.format.write_array_header_1_0(SimpleNamespace(write=hashed.update), header)
    hashed.update(array.data)
    return hashed.hexdigest()


def _link(source: Path, target: Path) -> Path:
    with contextlib.suppress(OSError):
        target.hardlink_to(source)
        return target
    return shutil.copyfile(source, target)


def _state_of(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


class Files:
    """A local folder. With a URL, fsspec keeps the files there for all hosts, and the folder is this host's cache."""

    def __init__(self, folder: Path, url: str | None = None) -> None:
        self.folder = folder
        self.shared = SharedFiles(url) if url else None
        self.location = self.shared.location if self.shared else str(folder)
        self._checked: dict[Path, tuple[tuple[int, int, int], bool]] = {}

    def _local(self, sha: str) -> Path:
        if not HASH.fullmatch(sha):
            raise NotFound(f"{sha!r} does not name a stored file.")
        return self.folder / sha[:2] / sha

    def _pixels(self, sha: str) -> Path:
        return self._local(sha).with_suffix(PIXELS)

    def _local_copies(self, sha: str) -> list[Path]:
        return [path for path in (self._local(sha), self._pixels(sha)) if path.exists()]

    @contextlib.contextmanager
    def _partial(self) -> Iterator[Path]:
        path = self.folder / f"partial-{uuid.uuid4().hex}"
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def _commit(self, partial: Path, target: Path, *, sync: bool = True) -> None:
        target.parent.mkdir(exist_ok=True)
        if sync:
            with partial.open("rb") as file:
                os.fsync(file.fileno())
        partial.chmod(0o444)
        os.utime(partial)
        partial.replace(target)

    def _is_intact(self, path: Path, *, read_again: bool = False) -> bool:
        """A process hashes each local file once, and again only when its size or time has changed."""
        try:
            state = _state_of(path)
            known_state, is_whole = self._checked.get(path, (None, False))
            if read_again or state != known_state:
                is_whole = is_sealed(path) if path.suffix == PIXELS else hash_file(path) == path.name
        except FileNotFoundError:
            return False
        if len(self._checked) > MAX_REMEMBERED:
            self._checked.clear()
        self._checked[path] = state, is_whole
        return is_whole

    def _keep(self, local: Path, write: Callable[[Path], object], *, sync: bool = True) -> None:
        added, is_new = new_files.get({}), False
        try:
            is_new = added.get(local) == local.stat().st_mtime_ns
            # Mark it as just used, so that housekeeping does not remove it before its row is written.
            os.utime(local, ns=(time.time_ns(),) * 2)
        except FileNotFoundError:
            is_new = True
        if not self._is_intact(local, read_again=True):
            with self._partial() as partial:
                write(partial)
                self._commit(partial, local, sync=sync)
        if is_new:
            added[local] = local.stat().st_mtime_ns

    def put(self, path: Path, *, move: bool = False, sync: bool = True) -> str:
        """Store a file and return its hash. It replaces a damaged copy. With `move`, the original may be gone.

        Without `sync`, a power cut may damage the file. That suits only what is made again when it is found damaged.
        """
        sha, transfer = hash_file(path), shutil.move if move and not path.is_symlink() else shutil.copyfile
        hashed = path.stat()
        self._keep(local := self._local(sha), lambda partial: transfer(path, partial), sync=sync)
        if os.path.samestat(hashed, local.stat()):  # It was renamed, so it need not be read again.
            self._checked[local] = _state_of(local), True
        if self.shared:
            self.shared.put(sha, self._local(sha))
        return sha

    def put_stream(self, source: IO[bytes]) -> str:
        with self._partial() as partial:
            with partial.open("wb") as file:
                shutil.copyfileobj(source, file)
            return self.put(partial, move=True)

    def put_array(self, array: NDArray[Any]) -> str:
        with self._partial() as partial:
            save_array(partial, array)
            return self.put(partial, move=True)

    def put_pixels(self, pixels: Pixels) -> str:
        """Store a picture's tensor in less space. Shared files are always kept in full."""
        tensor = pixels.tensor()
        if self.shared or self._local(sha := _hash_array(tensor)).exists():
            return self.put_array(tensor)
        self._keep(self._pixels(sha), lambda partial: pixels.save(partial, sha))
        return sha

    def has_array(self, array: NDArray[Any]) -> bool:
        return self.has(_hash_array(array))

    def has(self, sha: str) -> bool:
        """Whether there is a file of this name. It is not read."""
        return bool(self._local_copies(sha) or (self.shared and self.shared.has(sha)))

    def is_whole(self, sha: str) -> bool:
        if not self.has(sha):
            return False
        try:
            self.input_path(sha)
        except Damaged:
            return False
        return True

    def path(self, sha: str) -> Path:
        """Return where the file can be read on this host. Pixels are written out in full for good. Raises Damaged."""
        if not self._is_intact(local := self._local(sha)):
            with self._partial() as partial:
                self._fetch(sha, partial)
                self._commit(partial, local)
        return local

    def input_path(self, sha: str) -> Path:
        """Like `path`, but for `load_input`, which also reads pixels."""
        return pixels if self._is_intact(pixels := self._pixels(sha)) else self.path(sha)

    def input_paths(self, sample: Mapping[str, str]) -> dict[str, Path]:
        return {name: self.input_path(sha) for name, sha in sample.items()}

    @contextlib.contextmanager
    def borrowed(self, sha: str) -> Iterator[Path]:
        """Like `path`, but pixels are written out only for now."""
        with self._partial() as partial:
            yield partial if self._unpack(sha, partial) else self.path(sha)

    def _unpack(self, sha: str, target: Path) -> bool:
        if is_packed := self._is_intact(pixels := self._pixels(sha), read_again=True):
            save_array(target, load_input(pixels))
        return is_packed

    def _fetch(self, sha: str, target: Path) -> None:
        if not (self._unpack(sha, target) and hash_file(target) == sha):
            self._download(sha, target)

    def _download(self, sha: str, target: Path) -> None:
        if sha == ABSENT:
            raise NotFound("This file was left out of the bundle that the comparison came in.")
        is_shared = self.shared and self.shared.has(sha)
        if self.shared and is_shared:
            self.shared.get(sha, target)
            if hash_file(target) == sha:
                return
            self.shared.mark_damaged(sha)
        with contextlib.suppress(OSError):
            (self.folder / "damaged").mkdir(exist_ok=True)
            (self.folder / "damaged" / sha).touch()
        raise Damaged(sha, "damaged" if is_shared or self._local_copies(sha) else "missing")

    def verified(self, sha: str, scratch: Path) -> Path:
        """Read a file anew, and return a whole copy. A download goes to `scratch`, and not into this host's cache."""
        if self._is_intact(self._local(sha), read_again=True):
            return self._local(sha)
        self._fetch(sha, scratch / "download")
        return scratch / "download"

    def check(self, sha: str, scratch: Path) -> None:
        """Read every copy of a file anew, and repair the shared one from this host's. Raises Damaged."""
        if self.verified(sha, scratch) == self._local(sha) and self.shared:
            try:
                self._download(sha, scratch / "download")
            except Damaged:
                self.shared.put(sha, self._local(sha))

    def suspects(self) -> set[str]:
        """The files that a process of this host has found missing or damaged. Some may have been repaired since."""
        return {path.name for path in self.folder.glob("damaged/*")}

    def clear_suspicion(self, sha: str) -> None:
        with contextlib.suppress(OSError):
            (self.folder / "damaged" / sha).unlink()

    def array(self, sha: str) -> NDArray[Any]:
        """Return a stored tensor, for reading only. An .npy file is mapped into memory."""
        path = self.input_path(sha)
        array: NDArray[Any] = load_input(path) if path.suffix == PIXELS else np.load(path, mmap_mode="r")
        return array

    def place(self, sha: str, target: Path) -> Path:
        """Make a stored file appear under another name, without copying where the disk allows."""
        target.parent.mkdir(parents=True, exist_ok=True)
        return target if self._unpack(sha, target) else _link(self.path(sha), target)

    def place_input(self, sha: str, target: Path) -> Path:
        """Like `place`, but for `load_input`. Pixels stay pixels, and the returned path then has their suffix."""
        source = self.input_path(sha)
        target.parent.mkdir(parents=True, exist_ok=True)
        return _link(source, target.with_suffix(PIXELS) if source.suffix == PIXELS else target)

    def local_listing(self) -> dict[str, Stored]:
        found: dict[str, Stored] = {}
        for path in self.folder.glob("??/*"):
            with contextlib.suppress(FileNotFoundError):
                status, name = path.stat(), path.name.removesuffix(PIXELS)
                other = found.get(name, Stored(0, 0))
                found[name] = Stored(other.size_bytes + status.st_size, max(other.used_at, status.st_mtime))
        return {name: stored for name, stored in found.items() if HASH.fullmatch(name)}

    def listing(self) -> dict[str, Stored]:
        """Every stored file, by hash."""
        if not self.shared:
            return self.local_listing()
        return {name: stored for name, stored in self.shared.listing().items() if HASH.fullmatch(name)}

    def remove(self, sha: str, *, unused_since: float) -> bool:
        """Remove a file everywhere, unless someone has stored it again after that time."""
        with contextlib.suppress(FileNotFoundError):
            times = [self.shared.used_at(sha)] if self.shared else [p.stat().st_mtime for p in self._local_copies(sha)]
            if any(used_at > unused_since for used_at in times):
                return False
        if self.shared:
            self.shared.remove(sha)
        self.remove_local(sha)
        return True

    def remove_local(self, sha: str) -> None:
        for path in self._local_copies(sha):
            path.unlink(missing_ok=True)
        self.clear_suspicion(sha)

    def owner(self) -> str | None:
        """The id of the database that the store belongs to."""
        with contextlib.suppress(FileNotFoundError):
            mark = self.shared.owner() if self.shared else (self.folder / OWNER).read_bytes()
            return mark.decode(errors="replace").strip() or None
        return None

    def set_owner(self, database_id: str) -> None:
        with self._partial() as partial:
            partial.write_text(f"{database_id}\n")
            if self.shared:
                self.shared.set_owner(partial)
            else:
                partial.replace(self.folder / OWNER)
