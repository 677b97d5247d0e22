"""Read class names from a labels file: lines, CSV, JSON, YAML or a TensorFlow label map."""

import contextlib
import csv
import json
import re
from collections.abc import Sequence
from pathlib import Path

import yaml

from core.errors import Refused
from core.user_files import read_text

MAX_LABELS_BYTES = 4 << 20
MAX_LABELS = 100_000

_COMMENT_LINE = re.compile(r"^(```|// |# ).*\n?", re.MULTILINE)
_JSON_START = re.compile(r'\s*(\{(?!\s*\d)|\[\s*["\]\[{])')
_YAML_SIGN = re.compile(
    r"""
    ^(names|label_list)\s*:           # A dataset's file.
    | \A\s*(
        \[\s*' | \{\s*\d              # A list or dictionary as Python prints it.
        | \[[^][,]*,[^][]*\]\Z        # A list in brackets, without quotes.
        | -[ ]                        # A list with dashes.
        | ---\n\s*(\w+:|-[ ]|[{\[])   # A list or dictionary below YAML's start marker.
        | [a-z_]+:\s+(\d+:|-[ ]|\[)   # A list or dictionary below another key, such as "classes".
    )
    """,
    re.MULTILINE | re.VERBOSE,
)
_LABEL_MAP_ITEM = re.compile(r"^[ \t]*item\s*:?\s*\{([^{}]*)", re.MULTILINE)
_SETTING = re.compile(r"\s*([A-Za-z_][\w.-]*\s*(=|:\s|:$).*|\[[\w -]+\]\s*|- .*|#.*)")
_LABEL_FILE = re.compile(r"^[ \t]*labelfile-path\s*[=:] *(.+)", re.MULTILINE)
_NAME_KEYS = ("id2label", "names", "label_list")
_ID = re.compile(r"\d{1,9}")
_NUMBERED = re.compile(r"(\d{1,9})(?:\s*[:,;]|\s)\s*(.*)")
# The titles of CSV columns, best first.
_ID_TITLES = (r"(class|label|category)?[ _-]?(id|index|idx)", r"number|no\.?|nr\.?|#", "class|label")
_NAME_TITLES = (r"(class|label|category|display)?[ _-]?names?", "labels?|class|category")

Pairs = Sequence[tuple[object, object]]
"""Each class's id and name, as the file has them."""


def read_labels(path: Path) -> tuple[str, ...]:
    """Return the class names in the order of their ids. An id that has no name is named by its number."""
    # Text that is pasted from a web page has no-break spaces.
    text = _COMMENT_LINE.sub("", read_text(path, MAX_LABELS_BYTES).replace("\xa0", " ")).rstrip()
    if _JSON_START.match(text) or _YAML_SIGN.search(text):
        pairs = _from_document(text, path.name)
    elif items := _LABEL_MAP_ITEM.findall(text):
        pairs = [(_field(item, "id"), _field(item, "display_name") or _field(item, "name")) for item in items]
    else:
        _refuse_settings(text, path.name)
        pairs = _from_csv(text, path.name) or _from_lines(text, path.name)
    names = {int(str(id_)): name for id_, name in pairs if isinstance(name, str) and _ID.fullmatch(str(id_))}
    if len(names) != len(pairs):
        raise Refused(
            f'{path.name} should hold a list of class names, or names by id such as {{"0": "person"}}. '
            "Each id must be a whole number that is used once."
        )
    if not names:
        raise Refused(f"{path.name} holds no class names. Write one name on each line, starting with class 0.")
    if max(names) >= MAX_LABELS:
        raise Refused(f"{path.name} goes up to class {max(names):,}, past the limit of {MAX_LABELS:,} classes.")
    if sum(map(len, names.values())) > MAX_LABELS_BYTES:
        raise Refused(f"{path.name} repeats names through YAML aliases, past the limit of a labels file's size.")
    return tuple(names.get(number, "").strip() or str(number) for number in range(max(names) + 1))


def _field(item: str, name: str) -> str | None:
    found = re.search(rf"""\b{name}\s*:\s*("[^"\n]*"|'[^'\n]*'|\w+)""", item)
    return _unquoted(found[1]) if found else None


def _refuse_settings(text: str, file_name: str) -> None:
    """The lines of a configuration file must not become class names."""
    if named := _LABEL_FILE.search(text):
        raise Refused(
            f"{file_name} is an nvinfer file. It says that the class names are in {named[1].strip()[:200]}: "
            "give that file, or give this one as --nvinfer."
        )
    lines = [line for line in text.splitlines() if line.strip()]
    if "[property]" in map(str.strip, lines):
        raise Refused(f"{file_name} is an nvinfer file with no labelfile-path. Give a file with one name on each line.")
    # Names such as "vehicle: car" look like settings too, but they repeat their keys.
    keys = [re.split("[=:]", line)[0] for line in lines if line[0].isalpha()]
    if len(keys) == len(set(keys)) > 1 and all(map(_SETTING.fullmatch, lines)):
        raise Refused(f"{file_name} holds settings, and no class names. Give a file with one name on each line.")


def _from_document(text: str, file_name: str) -> Pairs:
    kind = "JSON" if _JSON_START.match(text) else "YAML"
    try:
        # BaseLoader keeps "no" and "1.0" as text, and does not copy what an alias points to. YAML forbids tabs.
        found = json.loads(text) if kind == "JSON" else yaml.load(text.expandtabs(2), yaml.BaseLoader)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())[:300]
        raise Refused(f"{file_name} is not valid {kind} ({cause}). Fix it, or write one name on each line.") from error
    if isinstance(found, dict):
        if found.keys() & {"image_processor_type", "feature_extractor_type", "do_normalize"}:
            raise Refused(f"{file_name} holds no class names. They are in the config.json beside it: give that file.")
        found = next((found[key] for key in _NAME_KEYS if key in found), found)
    if isinstance(found, dict) and len(found) == 1 and isinstance(only := next(iter(found.values())), list | dict):
        found = only
    return list(found.items() if isinstance(found, dict) else enumerate(found) if isinstance(found, list) else ())


def _from_csv(text: str, file_name: str) -> Pairs:
    """Read a table that has known column titles, or two columns that start with ids. Other text gives nothing."""
    for delimiter in ",;\t|":
        rows = []
        with contextlib.suppress(csv.Error):
            reader = csv.reader(text.splitlines(keepends=True), delimiter=delimiter, skipinitialspace=True)
            rows = [cells for row in reader if any(cells := [cell.strip() for cell in row])]
        # A spreadsheet may have a heading above the column titles.
        for start, titles in enumerate(rows[:-1][:5], 1):
            names, body = _column(titles, _NAME_TITLES), rows[start:]
            ids = _column(titles, _ID_TITLES, other_than=names)
            is_table = len(titles) > 1 and all(len(row) == len(titles) for row in body)
            if names is not None and ids is not None:
                if not is_table:
                    raise Refused(f"Each row of {file_name} needs {len(titles)} cells. Quote names with {delimiter!r}.")
                return [(row[ids].removesuffix(".0"), row[names]) for row in body]
            if names is not None and is_table and start == 1:
                has_ids = _are_ids([row[0] for row in body])
                return [(row[0] if has_ids else number, row[names]) for number, row in enumerate(body)]
        if rows and all(len(row) == 2 for row in rows):
            body = rows if _ID.fullmatch(rows[0][0]) else rows[1:]
            if _are_ids([row[0] for row in body]):
                return [(id_, name) for id_, name in body]
    return []


def _column(titles: list[str], patterns: Sequence[str], other_than: int | None = None) -> int | None:
    matches = (i for pattern in patterns for i, title in enumerate(titles) if re.fullmatch(pattern, title.lower()))
    return next((column for column in matches if column != other_than), None)


def _from_lines(text: str, file_name: str) -> Pairs:
    lines = [line.strip() for line in text.lstrip().splitlines()]
    if len(lines) == 1:
        # DeepStream's classifiers keep their labels on one line.
        lines = [label.strip() for label in lines[0].rstrip(";").split(";")]
    elif lines and re.fullmatch(rf"({_ID_TITLES[0]})[\s:]+({_NAME_TITLES[0]})", lines[0].lower()):
        del lines[0]
    numbered = [_NUMBERED.fullmatch(line) for line in lines if line]
    if "" in lines and not all(numbered):
        raise Refused(
            f"{file_name} has a blank where class {lines.index('')} would be, so the ids after it are unclear. "
            "Remove the blank, or write a placeholder such as N/A."
        )
    if _are_ids([match[1] if match else "" for match in numbered]):
        return [(match[1], _unquoted(match[2])) for match in numbered if match]
    return list(enumerate(_unquoted(line) for line in lines if line))


def _are_ids(words: list[str]) -> bool:
    """Whether these are numbers that rise from 0 or 1. The 50 of "50 km/h" is part of a name."""
    numbers = [int(word) for word in words if _ID.fullmatch(word)]
    return 0 < len(numbers) == len(words) and numbers[0] <= 1 and numbers == sorted(set(numbers))


def _unquoted(label: str) -> str:
    return label[1:-1] if len(label) > 1 and label[0] == label[-1] and label[0] in "\"'" else label
