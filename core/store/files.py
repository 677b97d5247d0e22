"""Files named by their SHA-256, written atomically and never changed."""

import contextlib
import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from core.errors import NotFound
from core.store.shared import SharedFiles, Stored

HASH = re.compile(r"[0-9a-f]{64}")


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Files:
    """A local folder. With a URL, fsspec keeps the files there for all hosts, and the folder is this host's cache."""

    def __init__(self, folder: Path, url: str | None = None) -> None:
        self.folder = folder
        self.shared = SharedFiles(url) if url else None

    def _local(self, sha: str) -> Path:
        if not HASH.fullmatch(sha):
            raise NotFound(f"{sha!r} does not name a stored file.")
        return self.folder / sha[:2] / sha

    @contextlib.contextmanager
    def _partial(self) -> Iterator[Path]:
        path = self.folder / f"partial-{uuid.uuid4().hex}"
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def _commit(self, partial: Path, sha: str) -> None:
        target = self._local(sha)
        target.parent.mkdir(exist_ok=True)
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.chmod(0o444)
        partial.replace(target)

    def put(self, path: Path, *, move: bool = False) -> str:
        """Store a file and return its hash. With `move`, the original may be gone afterwards."""
        sha = hash_file(path)
        try:
            # Mark it as just used, so that housekeeping does not remove it before its row is written.
            os.utime(self._local(sha))
        except FileNotFoundError:
            with self._partial() as partial:
                (shutil.move if move and not path.is_symlink() else shutil.copyfile)(path, partial)
                os.utime(partial)
                self._commit(partial, sha)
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
            with partial.open("wb") as file:
                np.save(file, np.asarray(array, order="C"))
            return self.put(partial, move=True)

    def is_local(self, sha: str) -> bool:
        return self._local(sha).exists()

    def has(self, sha: str) -> bool:
        return self.is_local(sha) or bool(self.shared and self.shared.has(sha))

    def path(self, sha: str) -> Path:
        """Return where the file can be read on this host."""
        local = self._local(sha)
        if not local.exists():
            if not (self.shared and self.shared.has(sha)):
                raise NotFound(f"The stored file {sha[:12]} is missing from {self.folder.name}/.")
            with self._partial() as partial:
                self.shared.get(sha, partial)
                if hash_file(partial) != sha:
                    raise NotFound(f"The stored file {sha[:12]} is damaged at files_url. Restore it from a backup.")
                self._commit(partial, sha)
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

    def local_listing(self) -> dict[str, Stored]:
        found = {}
        for path in self.folder.glob("??/*"):
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                found[path.name] = Stored(status.st_size, status.st_mtime)
        return {name: stored for name, stored in found.items() if HASH.fullmatch(name)}

    def listing(self) -> dict[str, Stored]:
        """Every stored file, by hash."""
        if not self.shared:
            return self.local_listing()
        return {name: stored for name, stored in self.shared.listing().items() if HASH.fullmatch(name)}

    def remove(self, sha: str, *, unused_since: float) -> bool:
        """Remove a file everywhere, unless someone has stored it again after that time."""
        with contextlib.suppress(FileNotFoundError):
            if (self.shared.used_at(sha) if self.shared else self._local(sha).stat().st_mtime) > unused_since:
                return False
        if self.shared:
            self.shared.remove(sha)
        self.remove_local(sha)
        return True

    def remove_local(self, sha: str) -> None:
        self._local(sha).unlink(missing_ok=True)
