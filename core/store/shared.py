"""The copy of the files that all hosts share: a mounted folder or object storage, through fsspec."""

import contextlib
import errno
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from core.errors import Refused

USED, DAMAGED, PARTIAL = ".used", ".damaged", ".partial-"
OWNER = "owner"


class Stored(NamedTuple):
    size_bytes: int
    used_at: float


def _modified_at(details: dict[str, Any]) -> float:
    when = details.get("mtime") or details.get("LastModified")
    if when is None:
        return float("inf")  # A file of unknown age is never removed.
    return float(when if isinstance(when, int | float) else when.timestamp())


@contextlib.contextmanager
def _as_os_errors() -> Iterator[None]:
    """Each storage library has errors of its own, and callers handle only OSError."""
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        raise OSError(errno.EIO, f"files_url cannot be reached: {error}") from error


class SharedFiles:
    def __init__(self, url: str) -> None:
        import fsspec

        try:
            # Other hosts write here too, so a remembered listing would be wrong.
            self._system, root = fsspec.core.url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise Refused(
                f"files_url must be a folder or an s3:// address, which needs trtdiff[s3] installed: {error}."
            ) from error
        self._root = root.rstrip("/")
        self.location = self._root if "file" in self._system.protocol else f"{url.partition(':')[0]}://{self._root}"
        self._is_folder = "file" in self._system.protocol
        # Making the folder would hide a share that is not mounted, and leave this host's files on its own disk.
        if self._is_folder and not (url.startswith(("/", "~", "file://")) and Path(root).is_dir()):
            raise Refused(f"files_url must be the full path of a folder that exists, and is {url}. Create or mount it.")

    def _path(self, sha: str) -> str:
        return f"{self._root}/{sha[:2]}/{sha}"

    @_as_os_errors()
    def has(self, sha: str) -> bool:
        return bool(self._system.exists(self._path(sha)))

    @_as_os_errors()
    def put(self, sha: str, source: Path) -> None:
        """Store a file, or repair a copy that has the wrong size or was found damaged."""
        target = self._path(sha)
        if not self.has(sha):
            self._upload(source, target)
        elif self._system.exists(target + DAMAGED) or self._system.size(target) != source.stat().st_size:
            self._upload(source, target)
            with contextlib.suppress(FileNotFoundError):
                self._system.rm_file(target + DAMAGED)
        else:
            # An object's time cannot be renewed, so an empty one beside it says when it was last wanted.
            self._system.pipe_file(target + USED, b"\n")

    @_as_os_errors()
    def mark_damaged(self, sha: str) -> None:
        self._system.pipe_file(self._path(sha) + DAMAGED, b"\n")

    def _upload(self, source: Path, target: str) -> None:
        if self._is_folder:
            partial = f"{target}{PARTIAL}{uuid.uuid4().hex}"
            Path(target).parent.mkdir(exist_ok=True)
            try:
                self._system.put_file(str(source), partial)
                Path(partial).replace(target)
            finally:
                Path(partial).unlink(missing_ok=True)
        else:
            self._system.put_file(str(source), target)

    @_as_os_errors()
    def get(self, sha: str, target: Path) -> None:
        self._system.get_file(self._path(sha), str(target))

    @_as_os_errors()
    def listing(self) -> dict[str, Stored]:
        """By file name, which is a hash unless the file is partial."""
        found = {
            path.rpartition("/")[2]: details for path, details in self._system.find(self._root, detail=True).items()
        }
        return {
            name: Stored(details["size"], max(_modified_at(details), _modified_at(found.get(name + USED, details))))
            for name, details in found.items()
            if not name.endswith((USED, DAMAGED))
        }

    @_as_os_errors()
    def used_at(self, name: str) -> float:
        times = [0.0]
        for path in self._path(name), self._path(name) + USED:
            with contextlib.suppress(FileNotFoundError):
                times.append(_modified_at(self._system.info(path)))
        return max(times)

    @_as_os_errors()
    def remove(self, name: str) -> None:
        for ending in "", USED, DAMAGED:
            with contextlib.suppress(FileNotFoundError):
                self._system.rm_file(self._path(name) + ending)

    @_as_os_errors()
    def owner(self) -> bytes:
        return bytes(self._system.cat_file(f"{self._root}/{OWNER}"))

    @_as_os_errors()
    def set_owner(self, mark: Path) -> None:
        self._upload(mark, f"{self._root}/{OWNER}")
