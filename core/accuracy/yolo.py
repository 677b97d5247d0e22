"""Reads a folder of YOLO labels: a text file for each picture, with a line for each object."""

import itertools
import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from core.accuracy.truth import TrueBox, TruePicture, Truth, match_names
from core.errors import Refused
from core.inputs.archives import is_junk
from core.inputs.labels import read_labels
from core.inputs.pictures import MAX_FOLDER_ENTRIES
from core.records import Picture
from core.user_files import read_text
from core.wording import counted

MAX_LABEL_FILE_BYTES = 4 << 20
NAME_FILES = ("classes.txt", "obj.names", "data.yaml", "dataset.yaml", "data.yml")
OVERHANG = 0.1
"""Labelling tools let a box reach a little past the picture's edge."""


def label_files(folder: Path) -> list[Path]:
    files = list(itertools.islice(folder.rglob("*.txt"), MAX_FOLDER_ENTRIES + 1))
    if len(files) > MAX_FOLDER_ENTRIES:
        raise Refused(f"{folder.name} holds more than {MAX_FOLDER_ENTRIES:,} label files. Choose a smaller folder.")
    wanted = (file for file in files if not is_junk(PurePosixPath(file.relative_to(folder))))
    return sorted(file for file in wanted if file.name not in NAME_FILES)


def names_file(folder: Path, top: Path | None = None) -> Path | None:
    """Look in the folder, and in the two above it, as for `labels/val`. The search does not go above `top`."""
    folder = folder.absolute()
    places = [place for place in (folder, *folder.parents[:2]) if top is None or place.is_relative_to(top)]
    # Outside a data set's usual layout, a file further up may belong to something else.
    places = places[: max((at + 3 for at, place in enumerate(places) if place.name == "labels"), default=2)]
    return next((place / name for place in places for name in NAME_FILES if (place / name).is_file()), None)


def pack_yolo(folder: Path, target: Path) -> Path:
    """Zip the labels and their class names, to send them to a server."""
    files = label_files(folder)
    named_in = names_file(files[0].parent) if files else None
    with zipfile.ZipFile(target, "w", strict_timestamps=False) as archive:
        for file in files:
            archive.write(file, file.relative_to(folder))
        if named_in:
            archive.write(named_in, files[0].relative_to(folder).with_name(named_in.name))
    return target


def read_yolo(folder: Path, source: str, pictures: Sequence[Picture], top: Path | None) -> tuple[Truth, list[str]]:
    """Return the labels of these pictures, and notes. As in training, a picture without a file has no objects."""
    files = label_files(folder)
    listed = [file.relative_to(folder).as_posix() for file in files]
    places = match_names([str(PurePosixPath(picture.name).with_suffix(".txt")) for picture in pictures], listed, source)
    found = [place for place in places if place is not None]
    if not found:
        has = f"It has files such as {listed[0]}." if listed else "It has no .txt files."
        raise Refused(f"{source} has no YOLO labels for these pictures, such as {pictures[0].name}. {has}")
    if len(set(found)) < len(found):
        shared = next(listed[place] for place in found if found.count(place) > 1)
        raise Refused(f"Two pictures differ only in their file type, so both fit {shared} in {source}. Leave one out.")

    named_in = names_file(files[found[0]].parent, top)
    names = dict(enumerate(read_labels(named_in))) if named_in else None
    truth = Truth(
        names=names,
        pictures=tuple(
            TruePicture(sample=sample, boxes=() if place is None else _boxes(files[place], picture.size))
            for sample, (picture, place) in enumerate(zip(pictures, places, strict=True))
        ),
    )
    if named_in and names and (unnamed := set(truth.labels) - names.keys()):
        raise Refused(f"{source} has objects of class {min(unnamed)}, but {named_in.name} has no name for it.")
    notes = [] if names else [f"{source} comes with no class names, so its ids are taken to be the model's."]
    if absent := len(pictures) - len(found):
        notes.append(f"{source} has no file for {counted(absent, 'picture')}. Those count as showing no objects.")
    return truth, notes


def _boxes(path: Path, size: tuple[int, int]) -> list[TrueBox]:
    lines = read_text(path, MAX_LABEL_FILE_BYTES).splitlines() if path.stat().st_size else []
    boxes = []
    for number, line in enumerate(lines, 1):
        try:
            boxes += [_box([float(word) for word in line.split()], size)] if line.strip() else []
        except ValueError as error:
            raise Refused(
                f"Line {number} of {path.name} is not a YOLO label: {line[:80]}. Expected a class id, and then the "
                "centre's x and y, the width and the height, each from 0 to 1."
            ) from error
    return boxes


def _box(numbers: list[float], size: tuple[int, int]) -> TrueBox:
    """Read a box, the box around an outline, or the box before some keypoints. Raises ValueError."""
    label, *values = numbers
    in_range = [-OVERHANG <= value <= 1 + OVERHANG for value in values]
    if not (label.is_integer() and label >= 0 and len(values) >= 4 and all(in_range[:4])):
        raise ValueError
    if len(values) >= 6 and len(values) % 2 == 0 and all(in_range):
        left, top = min(values[::2]), min(values[1::2])
        width, height = max(values[::2]) - left, max(values[1::2]) - top
    elif len(values) % 3 == 1 and min(values[2:4]) >= 0:
        x, y, width, height = values[:4]
        left, top = x - width / 2, y - height / 2
    else:
        raise ValueError
    return TrueBox(label=int(label), xywh=(left * size[0], top * size[1], width * size[0], height * size[1]))
