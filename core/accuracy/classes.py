"""Which of the model's class ids is which annotated class. Names decide, and nothing is guessed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from core.accuracy.truth import Truth
from core.detections.class_names import class_names
from core.detections.decode import Decoder
from core.errors import Refused
from core.records import Comparison

GIVE_NAMES = "Give the model's class names in the order of its ids, with --labels or under Class names."
NO_CLASS = ("n/a", "background", "none", "unlabeled")


@dataclass(frozen=True)
class Classes:
    of_model: dict[int, int]
    """For each of the model's ids that is annotated, the annotations' id."""
    names: dict[int, str]
    """By the annotations' ids."""
    lacking: list[str]
    """The annotated classes that the model does not have."""


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())


def _some(names: Mapping[int, str]) -> str:
    return ", ".join(name[:40] for name in list(names.values())[:3]) + (" …" if len(names) > 3 else "")


def match_classes(comparison: Comparison, decoder: Decoder | None, truth: Truth, source: str) -> Classes:
    """Raises Refused where the ids could mean more than one thing."""
    assert comparison.model
    # The number of class scores tells COCO's two numberings apart. A column of ids only hints at one.
    counted = decoder if decoder and decoder.columns.classes else None
    own = class_names(comparison.model.info, counted, comparison.view.labels)
    if truth.names is None:
        return _by_id(own, decoder, truth, source)
    if not own:
        raise Refused(
            f"{comparison.model.name} does not name its classes, so they cannot be matched to those of {source}. "
            f"Ids may start at 0 or 1, and COCO has one numbering with 80 ids and one with 91. {GIVE_NAMES}"
        )
    names = {label: truth.names[label] for label in truth.labels}
    labels = {_plain(name): label for label, name in names.items()}
    if twice := [name for label, name in names.items() if labels[_plain(name)] != label]:
        raise Refused(f"{source} has two classes named {twice[0]}. Merge them, or rename one.")
    of_model = {id_: labels[_plain(name)] for id_, name in own.items() if _plain(name) in labels}
    if not of_model:
        raise Refused(
            f"No class of {source} ({_some(names)}) has the name of a class of the model ({_some(own)}). {GIVE_NAMES}"
        )
    return Classes(of_model, names, [name for label, name in names.items() if label not in of_model.values()])


def _by_id(own: Mapping[int, str], decoder: Decoder | None, truth: Truth, source: str) -> Classes:
    add_names = "Put the labels' class names beside them, as classes.txt or data.yaml."
    from_one = (0 not in own or _plain(own[0]) in NO_CLASS) if own else decoder and decoder.class_ids == "coco91"
    if from_one:
        raise Refused(
            f"{source} has no class names, and its ids cannot be the model's: YOLO labels count from 0, and the "
            f"model counts from 1, as COCO's 91 ids do. {add_names}"
        )
    if own and (unknown := set(truth.labels) - own.keys()):
        raise Refused(f"{source} has objects of class {min(unknown)}, and the model has no such id. {add_names}")
    names = {label: own.get(label, f"class {label}") for label in truth.labels}
    return Classes({label: label for label in names}, names, [])
