"""A user's annotations, checked against a comparison and stored with it."""

from contextlib import suppress
from pathlib import Path

from core.accuracy.classes import match_classes
from core.accuracy.coco import read_coco
from core.accuracy.truth import load_truth
from core.accuracy.yolo import read_yolo
from core.detections.decode import Decoder
from core.detections.layouts import LAYOUTS
from core.detections.recognise import decoder_named
from core.errors import Refused
from core.home import Home
from core.inputs.archives import is_zip, unpack
from core.records import TENSORS, Annotations, Comparison


def with_annotations(home: Home, comparison: Comparison, given: Path | Annotations | None) -> Comparison:
    """Add a COCO file, or a folder or zip of YOLO labels. Raises Refused unless they fit the pictures and model."""
    if given is None:
        return comparison
    if not comparison.inputs.pictures:
        raise Refused(f"{given.name} cannot be used: annotations need pictures, and none were given.")
    if comparison.view.layout == TENSORS:
        raise Refused(f"{given.name} cannot be used: the layout {TENSORS} reads no detections.")
    stored = given if isinstance(given, Annotations) else _store(home, comparison, given)
    match_classes(comparison, _declared_decoder(comparison), load_truth(home, stored), stored.name)
    return comparison.replace(annotations=stored)


def _store(home: Home, comparison: Comparison, path: Path) -> Annotations:
    pictures, name = comparison.inputs.pictures, path.absolute().name
    notes: list[str] = []
    with home.scratch() as scratch:
        if path.is_dir():
            truth, notes = read_yolo(path, name, pictures, None)
        elif is_zip(path):
            unpack(path, folder := scratch / "unpacked")
            truth, notes = read_yolo(folder, name, pictures, folder)
        else:
            truth = read_coco(path, pictures)
        if not truth.labels:
            raise Refused(f"{name} has no objects in these pictures, so there is no mAP to compute.")
        (file := scratch / "truth.json").write_text(truth.model_dump_json(), encoding="utf-8")
        return Annotations(name=name, file=home.files.put(file), notes=tuple(notes))


def _declared_decoder(comparison: Comparison) -> Decoder | None:
    """Find a layout in which the model's signature has COCO's number of classes.

    Nothing has run yet, so this only says whether the classes can have names. mAP uses the layout that is recognised.
    """
    model, recipe, chosen = comparison.model, comparison.inputs.recipe, comparison.view.layout
    assert model and recipe
    for layout in [chosen] if chosen else LAYOUTS:
        with suppress(Refused):
            decoder = decoder_named(layout, model.info, None, (recipe.width, recipe.height))
            if decoder.class_ids:
                return decoder
    return None
