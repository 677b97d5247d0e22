"""Files named by their SHA-256, written atomically and never changed."""

import contextlib
import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from core.errors import NotFound

HASH = re.compile(r"[0-9a-f]{64}")


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Files:
    """A local folder. With a URL, fsspec keeps the files there for all hosts, and the folder is this host's cache."""

    def __init__(self, folder: Path, url: str | None = None) -> None:
        self.folder = folder
        self._remote: Any = None
        if url:
            import fsspec

            self._remote, self._remote_root = fsspec.core.url_to_fs(url)

    def _local(self, sha: str) -> Path:
        if not HASH.fullmatch(sha):
            raise NotFound(f"{sha!r} does not name a stored file.")
        return self.folder / sha[:2] / sha

    def _remote_path(self, sha: str) -> str:
        return f"{self._remote_root}/{sha[:2]}/{sha}"

    @contextlib.contextmanager
    def _partial(self) -> Iterator[Path]:
        path = self.folder / f"partial-{uuid.uuid4().hex}"
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def _settle(self, partial: Path, sha: str) -> None:
        target = self._local(sha)
        target.parent.mkdir(exist_ok=True)
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.chmod(0o444)
        partial.replace(target)

    def _renew(self, sha: str) -> bool:
        """Mark a file as just used, which keeps housekeeping off it until its row is written."""
        try:
            os.utime(self._local(sha))
        except FileNotFoundError:
            return False
        return True

    def _publish(self, sha: str) -> str:
        if self._remote and not self._remote.exists(target := self._remote_path(sha)):
            partial = f"{target}.partial-{uuid.uuid4().hex}"
            self._remote.makedirs(target.rpartition("/")[0], exist_ok=True)
            self._remote.put_file(str(self._local(sha)), partial)
            self._remote.mv(partial, target)
        return sha

    def put(self, path: Path, *, move: bool = False) -> str:
        """Store a file and return its hash. With `move`, the original may be gone afterwards."""
        sha = hash_file(path)
        if not self._renew(sha):
            with self._partial() as partial:
                (shutil.move if move and not path.is_symlink() else shutil.copyfile)(path, partial)
                os.utime(partial)
                self._settle(partial, sha)
        return self._publish(sha)

    def put_stream(self, source: BinaryIO) -> str:
        with self._partial() as partial:
            with partial.open("wb") as file:
                shutil.copyfileobj(source, file)
            return self.put(partial, move=True)

    def put_array(self, array: NDArray[Any]) -> str:
        with self._partial() as partial:
            with partial.open("wb") as file:
                np.save(file, np.asarray(array, order="C"))
            return self.put(partial, move=True)

    def has(self, sha: str) -> bool:
        return self._local(sha).exists() or bool(self._remote and self._remote.exists(self._remote_path(sha)))

    def path(self, sha: str) -> Path:
        """Return where the file can be read on this host."""
        local = self._local(sha)
        if not local.exists():
            if not self.has(sha):
                raise NotFound(f"The stored file {sha[:12]} is missing from {self.folder.name}/.")
            with self._partial() as partial:
                self._remote.get_file(self._remote_path(sha), str(partial))
                self._settle(partial, sha)
        return local

    def array(self, sha: str) -> NDArray[Any]:
        """Map a stored tensor into memory, read-only."""
        array: NDArray[Any] = np.load(self.path(sha), mmap_mode="r")
        return array

    def place(self, sha: str, target: Path) -> Path:
        """Make a stored file appear under another name, without copying where the disk allows."""
        target.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(OSError):
            target.hardlink_to(self.path(sha))
            return target
        return shutil.copyfile(self.path(sha), target)
