"""Find pictures among files, folders and zips, and open them as upright RGB."""

import os
import re
import struct
import tempfile
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath, PurePosixPath

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from core.errors import Refused
from core.inputs.archives import is_junk, is_zip, unpack
from core.user_files import open_file

MAX_PICTURES = 2_000
MAX_PIXELS = 80_000_000
MAX_FOLDER_ENTRIES = 100_000

SUFFIXES = ("jpg", "jpeg", "jfif", "png", "webp", "bmp", "tif", "tiff", "gif", "avif", "jp2", "ppm", "pgm", "pbm")
# Only these decoders ever see a user's file; some of Pillow's others start programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "JPEG2000", "PPM")
_FORMAT_NAMES = "JPEG, PNG, WebP, BMP, TIFF, GIF, AVIF, JPEG 2000 or PPM"
_TENSORS = "Give a folder or zip of tensors with --input."
# These are pictures that cannot be read, so a folder that holds them gets a message and they are not silently skipped.
_UNREADABLE_SUFFIXES = ("heic", "heif", "jxl")


@dataclass(frozen=True)
class PictureFile:
    """A picture on disk, and what to call it."""

    name: str
    path: Path


def find_pictures(paths: Sequence[Path], scratch: Path) -> list[PictureFile]:
    """List pictures in the order given, and in natural order within a folder or zip. Names come out unique."""
    found: list[PictureFile] = []
    for path in paths:
        found += _pictures_at(path, scratch)
        if len(found) > MAX_PICTURES:
            raise Refused(f"There are more than {MAX_PICTURES:,} pictures, which is the limit. Choose fewer.")
    for picture in found:
        with _opened(picture.path, picture.name):
            pass
    return _with_unique_names(found)


def open_picture(path: Path, name: str) -> Image.Image:
    """Decode a picture's first frame as upright 8-bit RGB. Alpha is dropped, as training pipelines drop it."""
    with _opened(path, name) as image:
        image.load()
        upright = _with_8_bits(ImageOps.exif_transpose(image))
        upright.info.pop("transparency", None)
        rgb = upright.convert("RGB")
    # Previews get shared, and EXIF data can tell where a picture was taken.
    rgb.info.clear()
    return rgb


@contextmanager
def _opened(path: Path, name: str) -> Iterator[Image.Image]:
    too_large = f"{name} has more than {MAX_PIXELS // 10**6} million pixels, which is the limit. Scale it down."
    try:
        with open_file(path, name) as file, Image.open(file, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Refused(too_large)
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise Refused(too_large) from error
    except UnidentifiedImageError as error:
        raise Refused(f"{name} is not a picture that can be read. Save it as {_FORMAT_NAMES}.") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error) as error:
        raise Refused(f"{name} is damaged or cut short ({error}). Save or copy it again.") from error


def _with_8_bits(image: Image.Image) -> Image.Image:
    """Scale 16-bit and 32-bit greyscale down; Pillow's own conversion clips it to white."""
    if not image.mode.startswith(("I", "F")):
        return image
    levels = np.nan_to_num(np.asarray(image, np.float32))
    if image.mode.startswith("I;16"):
        white = 65535.0
    else:
        # 32-bit pictures have no agreed white, so take the smallest usual one that holds them.
        peak = float(levels.max())
        white = next((usual for usual in (1.0, 255.0, 65535.0) if peak <= usual), peak)
    return Image.fromarray(np.rint(levels.clip(0) * (255 / white)).astype(np.uint8))


def _pictures_at(path: Path, scratch: Path) -> list[PictureFile]:
    if path.is_dir():
        root, files = path, list(walk(path, is_picture_name))
    elif is_zip(path):
        scratch.mkdir(parents=True, exist_ok=True)
        root = Path(tempfile.mkdtemp(dir=scratch))
        files = unpack(path, root, keep=is_picture_name, limit_files=MAX_PICTURES)
    else:
        return [PictureFile(_display_name(PurePath(path.name)), path)]
    if not files:
        raise Refused(f"{path.name or path} holds no pictures. Expected {_FORMAT_NAMES} files. {_TENSORS}")
    return named_in_order(root, files)


def named_in_order(root: Path, files: Sequence[Path]) -> list[PictureFile]:
    """Name files by their paths from the root, in natural order."""
    pictures = [PictureFile(_display_name(file.relative_to(root)), file) for file in files]
    return sorted(pictures, key=lambda picture: (_natural_key(picture.name), picture.name))


def walk(root: Path, keep: Callable[[PurePosixPath], bool]) -> Iterator[Path]:
    entries = 0
    for folder, subfolders, names in os.walk(root):
        entries += len(subfolders) + len(names)
        if entries > MAX_FOLDER_ENTRIES:
            raise Refused(f"{root.name or root} holds more than {MAX_FOLDER_ENTRIES:,} files. Choose a smaller folder.")
        subfolders[:] = [name for name in subfolders if not is_junk(PurePosixPath(name))]
        yield from (Path(folder, name) for name in names if keep(PurePosixPath(name)))


def is_picture_name(relative: PurePosixPath) -> bool:
    return relative.suffix[1:].lower() in SUFFIXES + _UNREADABLE_SUFFIXES and not is_junk(relative)


def _display_name(relative: PurePath) -> str:
    """A file name need not be valid UTF-8, but a name that goes into JSON must."""
    return unicodedata.normalize("NFC", os.fsencode(relative.as_posix()).decode(errors="replace"))


def _natural_key(name: str) -> list[str | int]:
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", name.casefold()))]


def _with_unique_names(pictures: list[PictureFile]) -> list[PictureFile]:
    named: dict[str, PictureFile] = {}
    for picture in pictures:
        name, copy = picture.name, 1
        while name in named:
            copy += 1
            name = f"{picture.name} ({copy})"
        named[name] = PictureFile(name, picture.path)
    return list(named.values())
