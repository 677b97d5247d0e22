"""Sort what a user gives as inputs into tensor files and pictures. A folder or zip stands for the files in it."""

import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from core.errors import Refused
from core.inputs.archives import is_junk, is_zip, open_zip, unpack
from core.inputs.pictures import is_picture_name, named_in_order, walk

Spec = tuple[str | None, Path]
"""An input's name, if the user gave one, and a path."""


def _is_tensor_name(relative: PurePosixPath) -> bool:
    return relative.suffix.lower() in (".npz", ".npy") and not is_junk(relative)


def _members(path: Path) -> list[PurePosixPath]:
    """An .npz is a zip too, but it is one file of tensors."""
    if path.suffix.lower() == ".npz" or not path.is_file() or not is_zip(path):
        return []
    with open_zip(path) as archive:
        return [name for name in map(PurePosixPath, archive.namelist()) if not is_junk(name)]


def is_zip_of_samples(path: Path) -> bool:
    return any(member.suffix.lower() == ".npz" for member in _members(path))


def holds_pictures(path: Path) -> bool:
    """Whether this is a picture, or a folder or zip with pictures and no tensors."""
    if path.is_dir():
        return not any(walk(path, _is_tensor_name)) and any(walk(path, is_picture_name))
    names = _members(path) or [PurePosixPath(path.name)]
    return any(map(is_picture_name, names)) and not any(map(_is_tensor_name, names))


def files_of_tensors(specs: Sequence[Spec], scratch: Path) -> list[tuple[str | None, Path, str]]:
    """List each file with its input's name and its own name. A folder or zip is read in natural order."""
    found: list[tuple[str | None, Path, str]] = []
    for name, path in specs:
        if path.is_dir():
            root, files = path, list(walk(path, _is_tensor_name))
        elif is_zip_of_samples(path) or (name and path.suffix.lower() == ".zip" and _is_series(path, name)):
            root = Path(tempfile.mkdtemp(dir=scratch))
            files = unpack(path, root, keep=_is_tensor_name)
        else:
            root, files = path.parent, [path]
        if not files:
            raise Refused(f"{path.name or path} holds no samples. Expected .npz or .npy files, or pictures.")
        found += [(name, file.path, file.name) for file in named_in_order(root, files)]
    return found


def without_folders(specs: Sequence[Spec]) -> list[Spec]:
    """Replace each folder by its files, which can be uploaded."""
    found: list[Spec] = []
    for name, path in specs:
        if not path.is_dir():
            found.append((name, path))
        elif holds_pictures(path):
            found += [(name, file.path) for file in named_in_order(path, list(walk(path, is_picture_name)))]
        else:
            found += [(name, file) for _, file, _ in files_of_tensors([(name, path)], path)]
    return found


def _is_series(path: Path, name: str) -> bool:
    """Whether a zip holds several .npy files for one input, and is not an .npz under another name."""
    members = _members(path)
    return len(members) > 1 and all(member.stem != name for member in members)
