"""Tar streams to and from a container. No file is ever held whole in memory."""

import io
import shutil
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from runners.launch import RESULT_FOLDER

CHUNK_BYTES = 1 << 20


def pack(folder: Path, root: str, owner: int) -> Iterator[bytes]:
    """Yield a folder as an archive under the name `root`. Links become the files that they point to."""
    for path in [folder, *sorted(folder.rglob("*"))]:
        member = tarfile.TarInfo(str(PurePosixPath(root, path.relative_to(folder))))
        member.uid = member.gid = owner
        if path.is_dir():
            member.type, member.mode = tarfile.DIRTYPE, 0o755
            yield member.tobuf()
        elif path.is_file():
            member.size, member.mode = path.stat().st_size, 0o555
            yield member.tobuf()
            with path.open("rb") as file:
                for offset in range(0, member.size, CHUNK_BYTES):
                    yield file.read(min(CHUNK_BYTES, member.size - offset))
            if padding := -member.size % tarfile.BLOCKSIZE:
                yield bytes(padding)
    yield bytes(2 * tarfile.BLOCKSIZE)


def unpack_result(chunks: Iterable[bytes], folder: Path) -> None:
    """Take the plain files under RESULT_FOLDER out of an untrusted archive: no links, devices, owners or modes."""
    with tarfile.open(fileobj=io.BufferedReader(_Reader(chunks)), mode="r|", bufsize=1 << 16) as archive:
        for member in archive:
            parts = PurePosixPath(member.name).parts
            if member.isreg() and len(parts) > 1 and parts[0] == RESULT_FOLDER and ".." not in parts:
                source, target = archive.extractfile(member), folder.joinpath(*parts)
                assert source is not None
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(source, file)


class _Reader(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size
