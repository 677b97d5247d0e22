"""Read text files as editors, shells and forums save them."""

import codecs
import json
import re
from pathlib import Path

from core.errors import Refused
from core.inputs.files import open_file
from core.wording import size_text

MAX_LABELS_BYTES = 4 << 20
MAX_LABELS = 100_000

# UTF-32 comes first, because its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_COMMENT_LINE = re.compile(r"^(```|// |# ).*\n?", re.MULTILINE)
_NUMBERED = re.compile(r"(\d{1,9})(?:\s*[:,;]|\s)\s*(.*)")
_YAML_NAMES = re.compile(r"^names\s*:[ \t]*(?:#.*)?(\s*\[[^\]]*\]|(?:\n(?:[ \t#-].*)?)+)", re.MULTILINE)


def read_text(path: Path, limit_bytes: int) -> str:
    """Read UTF-8, UTF-16, UTF-32 or Windows-1252, and end every line with a bare newline."""
    with open_file(path) as file:
        if (size := path.stat().st_size) > limit_bytes:
            raise Refused(
                f"{path.name} is {size_text(size)}, past the limit of {size_text(limit_bytes)} for this text."
            )
        text = _decode(file.read())
    if "\0" in text[:4096]:
        raise Refused(f"{path.name} holds binary data, but text was expected. Check that it is the right file.")
    return re.sub(r"\r\r\n|\r\n?", "\n", text) if "\r" in text else text


def _decode(raw: bytes) -> str:
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return raw.decode(encoding, errors="replace")
    # In UTF-16, every other byte of ASCII text is zero.
    even_zeros, odd_zeros = raw[0:4096:2].count(0), raw[1:4096:2].count(0)
    if abs(odd_zeros - even_zeros) * 16 > min(len(raw), 4096):
        return raw.decode("utf-16-le" if odd_zeros > even_zeros else "utf-16-be", errors="replace")
    try:
        return raw.decode()
    except UnicodeDecodeError:
        # A log with one stray byte, or cut off inside a character, is still UTF-8.
        text = raw.decode(errors="replace")
        has_utf8 = re.search(r"[^\x00-\x7f\ufffd]", text)
        return text if has_utf8 else raw.decode("cp1252", errors="replace")


def read_labels(path: Path) -> tuple[str, ...]:
    """Read class names, in id order: one a line, numbered, as JSON, or as the names of a dataset's YAML file."""
    text = _COMMENT_LINE.sub("", read_text(path, MAX_LABELS_BYTES)).rstrip()
    if re.match(r'\s*(\{|\[\s*["\]\[{])', text):
        names = _json_labels(text, path.name)
    elif block := _YAML_NAMES.search(text):
        names = _yaml_labels(block[1])
    else:
        names = _line_labels(text, path.name)
    if not names:
        raise Refused(f"{path.name} holds no class names. Write one name a line, starting with class 0.")
    if max(names) >= MAX_LABELS:
        raise Refused(f"{path.name} goes up to class {max(names):,}, past the limit of {MAX_LABELS:,} classes.")
    return tuple(names.get(number) or str(number) for number in range(max(names) + 1))


def _json_labels(text: str, name: str) -> dict[int, str]:
    try:
        found = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Refused(f"{name} is not valid JSON ({error}). Mend it, or write one class name a line.") from error
    if isinstance(found, dict):
        found = found.get("id2label", found.get("names", found))
    pairs = list(found.items() if isinstance(found, dict) else enumerate(found) if isinstance(found, list) else ())
    if not all(re.fullmatch(r"\d{1,9}", str(number)) and isinstance(label, str) for number, label in pairs):
        raise Refused(f'{name} should hold a list of class names, or names by id such as {{"0": "person"}}.')
    return {int(number): label.strip() for number, label in pairs}


def _yaml_labels(block: str) -> dict[int, str]:
    block = re.sub(r"(^|\s)#.*", "", block).strip()
    entries = block[1:-1].split(",") if block.startswith("[") else block.split("\n")
    return _by_number([entry.strip().removeprefix("- ") for entry in entries if entry.strip()])


def _line_labels(text: str, name: str) -> dict[int, str]:
    lines = [line.strip() for line in text.lstrip().splitlines()]
    if len(lines) == 1:
        # DeepStream's classifiers keep their labels on one line.
        lines = [label.strip() for label in lines[0].rstrip(";").split(";")]
    if "" in lines and not all(_NUMBERED.fullmatch(line) for line in lines if line):
        raise Refused(
            f"{name} has a blank where class {lines.index('')} would be, so the ids after it are unclear. "
            "Remove the blank, or write a placeholder such as N/A."
        )
    return _by_number([line for line in lines if line])


def _by_number(entries: list[str]) -> dict[int, str]:
    """Go by the entries' own numbers where all have one and they rise from 0 or 1; "50 km/h" is a name."""
    numbered = [match for entry in entries if (match := _NUMBERED.fullmatch(entry))]
    numbers = [int(match[1]) for match in numbered]
    if numbers and len(numbers) == len(entries) and numbers[0] <= 1 and numbers == sorted(set(numbers)):
        return {int(match[1]): _unquoted(match[2]) for match in numbered}
    return dict(enumerate(map(_unquoted, entries)))


def _unquoted(label: str) -> str:
    return label[1:-1] if len(label) > 1 and label[0] == label[-1] and label[0] in "\"'" else label
