"""The objects that a comparison's pictures really show. This is stored as a file, so it is a stored format."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath
from unicodedata import normalize

from core.errors import Refused
from core.home import Home
from core.records import Annotations
from runners.records import Record


class TrueBox(Record):
    label: int
    xywh: tuple[float, float, float, float]
    """In pixels of the upright picture."""
    crowd: bool = False


class TruePicture(Record):
    sample: int
    boxes: tuple[TrueBox, ...]


class Truth(Record):
    names: dict[int, str] | None
    """None for YOLO labels that came without names. Their ids are then the model's own."""
    pictures: tuple[TruePicture, ...]
    """In the order in which the evaluator breaks ties between equal scores."""

    @property
    def labels(self) -> list[int]:
        """The classes that mAP averages over. A crowd is no object that a detector must find."""
        return sorted({box.label for picture in self.pictures for box in picture.boxes if not box.crowd})


def load_truth(home: Home, annotations: Annotations) -> Truth:
    return Truth.model_validate_json(home.files.path(annotations.file).read_bytes())


def _parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(normalize("NFC", name).replace("\\", "/")).parts or ("",)


def match_names(pictures: Sequence[str], listed: Sequence[str], source: str) -> list[int | None]:
    """Return where each picture is in `listed`. Folders count only where they tell equal file names apart."""
    places: dict[str, list[int]] = defaultdict(list)
    for place, name in enumerate(listed):
        places[_parts(name)[-1]].append(place)
    owners: dict[int, str] = {}
    found: list[int | None] = []
    for name in pictures:
        own = _parts(name)
        alike = places.get(own[-1], [])
        if len(alike) > 1:
            fitting = [at for at in alike if all(map(str.__eq__, own[::-1], _parts(listed[at])[::-1]))]
            fitting = [at for at in fitting if _parts(listed[at]) == own] or fitting
            if len(fitting) != 1:
                first, second = (listed[at] for at in (fitting or alike)[:2])
                raise Refused(
                    f"The picture {name} could be {first} or {second} in {source}. "
                    "Give the folder above the pictures, or annotations for only one of the folders."
                )
            alike = fitting
        if alike and owners.setdefault(alike[0], name) != name:
            raise Refused(
                f"The pictures {owners[alike[0]]} and {name} both fit {listed[alike[0]]} in {source}. Leave one out."
            )
        found.append(alike[0] if alike else None)
    return found
