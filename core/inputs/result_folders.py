"""Find the outputs and logs in a folder or zip that came back from another machine."""

import glob
import re
import zipfile
from pathlib import Path, PurePosixPath

from core.errors import Refused
from core.inputs.archives import MAX_MEMBERS, is_junk, is_zip, open_zip, unpack
from core.inputs.raw_files import dumped_side
from core.inputs.trtexec_export import is_trtexec_export
from core.user_files import encoding_of

LOG_SUFFIXES = (".log", ".txt", ".out")
_SUFFIXES = (*LOG_SUFFIXES, ".json", ".jsonl", ".npz", ".npy", ".raw", "")
_HEAD_BYTES = 4096
_LOG_LINE = re.compile(r"&&&& |\[[VIWE]\] |Segmentation fault")


def is_collection(path: Path) -> bool:
    """Is this a folder or zip of files? An .npz is a zip too, and holds only arrays."""
    if path.is_dir():
        return True
    if dumped_side(path) or path.suffix.lower() == ".npz" or not is_zip(path):
        return False
    with open_zip(path) as archive:
        return path.suffix.lower() == ".zip" or not all(name.endswith(".npy") for name in archive.namelist())


def _is_wanted(relative: PurePosixPath) -> bool:
    """Engines, models and the inputs that the reproducer stacked are large, and are no part of a result."""
    stacked = re.fullmatch(r"input-\d+-\d+\.npy", relative.name)
    return relative.suffix.lower() in _SUFFIXES and not (stacked or is_junk(relative))


def files_in(path: Path, scratch: Path) -> list[Path]:
    """List what may be outputs or logs, in natural order. A zip is unpacked into the new folder `scratch`."""
    files = _walk(path) if path.is_dir() else unpack(path, scratch, keep=_is_wanted)
    return sorted(files, key=natural_order)


def matching(pattern: Path, folder: Path = Path()) -> list[Path]:
    """List the files that a pattern such as *.raw names, in natural order. If there is none, give the pattern back."""
    found = [] if (folder / pattern).exists() else glob.glob(str(pattern), root_dir=folder)  # noqa: PTH207
    return sorted(map(Path, found), key=natural_order) or [pattern]


def natural_order(path: Path) -> str:
    """A key that puts output-2 before output-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), path.as_posix())


def _walk(folder: Path) -> list[Path]:
    files = []
    for count, file in enumerate(folder.rglob("*")):
        if count > MAX_MEMBERS:
            raise Refused(f"{folder} holds over {MAX_MEMBERS:,} files. Give only the folder that has the results.")
        if file.is_file() and _is_wanted(PurePosixPath(file.relative_to(folder))):
            files.append(file)
    return files


def pack(folder: Path, target: Path) -> Path:
    """Zip the results in a folder, to send them to a server."""
    with zipfile.ZipFile(target, "w", strict_timestamps=False) as archive:
        for file in _walk(folder):
            archive.write(file, file.relative_to(folder))
    return target


def _head(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(_HEAD_BYTES)
    return data.decode(encoding_of(data), errors="replace")


def is_log(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix == ".log" or (suffix in LOG_SUFFIXES and bool(_LOG_LINE.search(_head(path))))


def holds_outputs(path: Path) -> bool:
    """trtexec and Polygraphy also save timings, layers and inputs as JSON."""
    if path.suffix.lower() == ".json":
        return is_trtexec_export(head := _head(path)) or '"lst"' in head
    return dumped_side(path) == "output" or path.suffix.lower() in (".npz", ".npy")
