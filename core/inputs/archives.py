"""Unpack zip files that cannot be trusted."""

import shutil
import stat
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath, PureWindowsPath

from core.errors import Refused
from core.user_files import first_bytes, open_file
from core.wording import size_text

MAX_MEMBERS = 20_000
MAX_UNPACKED_BYTES = 8 << 30
MAX_RATIO = 200
RATIO_FREE_BYTES = 256 << 20
"""Up to this size any ratio passes: a blank picture or a tensor of zeros shrinks a thousand times."""

_JUNK = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}
_UTF8_NAME, _ENCRYPTED = 0x800, 0x1


def is_zip(path: Path) -> bool:
    """Check the content, whatever the file is called."""
    return first_bytes(path).startswith((b"PK\x03\x04", b"PK\x05\x06"))


def is_junk(relative: PurePosixPath) -> bool:
    """Is this a hidden file, or one that a file manager left behind?"""
    return any(part.startswith(".") or part.lower() in _JUNK for part in relative.parts)


@contextmanager
def open_zip(path: Path, limit_bytes: int = MAX_UNPACKED_BYTES) -> Iterator[zipfile.ZipFile]:
    """Open a zip that is within the limits. Damage that is found while it is open is refused too."""
    try:
        with open_file(path) as file, zipfile.ZipFile(file) as archive:
            _check(archive.infolist(), path, limit_bytes)
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, NotImplementedError, UnicodeDecodeError) as error:
        raise Refused(f"{path.name} is not a whole, readable zip ({error}). Pack or copy it again.") from error


def unpack(
    path: Path,
    target: Path,
    *,
    keep: Callable[[PurePosixPath], bool] = lambda member: not is_junk(member),
    limit_bytes: int = MAX_UNPACKED_BYTES,
    limit_files: int = MAX_MEMBERS,
) -> list[Path]:
    """Unpack the members that `keep` wants into a new or empty folder, and list them. Checks come before writing."""
    with open_zip(path, limit_bytes) as archive:
        members = [(member, _member_path(member, path.name)) for member in archive.infolist()]
        files = [(member, name) for member, name in members if not member.filename.endswith(("/", "\\"))]
        wanted = [(member, target / name) for member, name in files if keep(name)]
        if len(wanted) > limit_files:
            raise Refused(f"{path.name} holds {len(wanted):,} files, past the limit of {limit_files:,}. Pack fewer.")
        for member, destination in wanted:
            try:
                destination.parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as source, destination.open("xb") as file:
                    shutil.copyfileobj(source, file)
            except OSError as error:
                cause = "its name is used twice" if isinstance(error, FileExistsError) else error.strerror
                raise Refused(f"{path.name}: {member.filename[:200]} cannot be unpacked: {cause}.") from error
    return [destination for _, destination in wanted]


def _check(members: list[zipfile.ZipInfo], path: Path, limit_bytes: int) -> None:
    if len(members) > MAX_MEMBERS:
        raise Refused(f"{path.name} has {len(members):,} members, past the limit of {MAX_MEMBERS:,}. Pack fewer.")
    # zipfile stops at a member's declared size, so a false one gains nothing.
    size = sum(member.file_size for member in members)
    if size > limit_bytes:
        raise Refused(f"{path.name} unpacks to {size_text(size)}, past the limit of {size_text(limit_bytes)}.")
    if size > max(RATIO_FREE_BYTES, MAX_RATIO * path.stat().st_size):
        raise Refused(
            f"{path.name} unpacks to {size_text(size)}, over {MAX_RATIO} times its own size, like a decompression "
            "bomb. If the file is valid, pack it without compression."
        )
    if any(member.flag_bits & _ENCRYPTED for member in members):
        raise Refused(f"{path.name} is protected by a password. Pack it again without one.")
    # zipfile puts no bound on what one block of bzip2 or LZMA expands to.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise Refused(f"{path.name} uses a compression other than Deflate. Pack it again as an ordinary zip.")


def _member_path(member: zipfile.ZipInfo, archive_name: str) -> PurePosixPath:
    name = member.filename
    if not member.flag_bits & _UTF8_NAME:
        # macOS writes UTF-8 without saying so.
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    relative = PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/"))
    if relative.is_absolute() or ".." in relative.parts or PureWindowsPath(name).drive:
        raise Refused(f"{archive_name}: the member {name[:200]} leaves its folder. Pack it with relative paths only.")
    if stat.S_ISLNK(member.external_attr >> 16):
        raise Refused(f"{archive_name}: the member {name[:200]} is a link. Pack the file that it points to.")
    return relative
