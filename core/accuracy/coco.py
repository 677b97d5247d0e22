"""Reads a COCO annotation file."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field, FiniteFloat, ValidationError

from core.accuracy.truth import TrueBox, TruePicture, Truth, match_names
from core.errors import Refused
from core.records import Picture
from core.user_files import read_text
from core.wording import counted
from runners.records import Record

MAX_COCO_BYTES = 256 << 20
Length = Annotated[FiniteFloat, Field(ge=0)]


class _Image(Record):
    id: int | str
    file_name: str
    width: float | None = None
    height: float | None = None


class _Category(Record):
    id: int
    name: str


class _Annotation(Record):
    image_id: int | str
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, Length, Length]
    iscrowd: bool | None = False


class _File(Record):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


def read_coco(path: Path, pictures: Sequence[Picture]) -> Truth:
    """Take the annotations of these pictures. The file may list more, but must list all of these."""
    file = _parse(path)
    names = {category.id: category.name for category in file.categories}
    boxes: dict[str, list[TrueBox]] = defaultdict(list)
    for found in file.annotations:
        if found.category_id not in names:
            raise Refused(f"{path.name} has an object of the category {found.category_id}, which it does not list.")
        boxes[str(found.image_id)].append(TrueBox(label=found.category_id, xywh=found.bbox, crowd=bool(found.iscrowd)))

    places = match_names([picture.name for picture in pictures], [image.file_name for image in file.images], path.name)
    if absent := [picture.name for picture, place in zip(pictures, places, strict=True) if place is None]:
        example = f" It lists names such as {file.images[0].file_name}." if file.images else ""
        raise Refused(
            f"{path.name} does not list {len(absent):,} of the {counted(len(pictures), 'picture')}, such as "
            f"{absent[0]}.{example} Give the annotations of these pictures, or only the pictures that it lists."
        )
    images = [file.images[place] for place in places if place is not None]
    for picture, image in zip(pictures, images, strict=True):
        if image.width and image.height and (image.width, image.height) != picture.size:
            raise Refused(
                f"{path.name} says that {picture.name} is {image.width:g} × {image.height:g} pixels, but upright it "
                f"is {picture.size[0]} × {picture.size[1]}. The annotations are for another or a resized picture."
            )
    order = sorted(range(len(images)), key=lambda at: (isinstance(images[at].id, str), images[at].id))
    return Truth(names=names, pictures=tuple(TruePicture(sample=at, boxes=boxes[str(images[at].id)]) for at in order))


def _parse(path: Path) -> _File:
    try:
        file = _File.model_validate_json(read_text(path, MAX_COCO_BYTES))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise Refused(
            f"{path.name} is not a COCO annotation file ({where and f'{where}: '}{first['msg'].lower()}). "
            "Give JSON with images, annotations and categories, or a folder or zip of YOLO labels."
        ) from error
    for kind, listed in ("images", file.images), ("categories", file.categories):
        if len({str(one.id) for one in listed}) < len(listed):
            raise Refused(f"In {path.name}, two {kind} have the same id, so their objects cannot be told apart.")
    return file
