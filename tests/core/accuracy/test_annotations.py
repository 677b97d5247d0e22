"""Reading annotations, and matching their pictures and classes."""

import json
import shutil

import pytest

from core.accuracy.annotations import with_annotations
from core.accuracy.classes import match_classes
from core.accuracy.truth import load_truth, match_names
from core.accuracy.yolo import pack_yolo
from core.detections.recognise import recognise
from core.errors import Refused
from core.home import Home
from core.records import View
from tests.rigs import detectors
from tests.rigs.detectors import HEIGHT, SIZE, WIDTH, model_for, objects
from tests.rigs.stored import stored_comparison

PETS = View(labels=("cat", "dog"))


def coco(**changes):
    return {
        "images": [{"id": 7, "file_name": "val\\a.png", "width": WIDTH, "height": HEIGHT}, {"id": 8, "file_name": "b"}],
        "categories": [{"id": 1, "name": "Dog"}, {"id": 2, "name": "cat"}],
        "annotations": [{"image_id": 7, "category_id": 1, "bbox": [80, 64, 160, 128]}],
    } | changes


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return Home(tmp_path_factory.mktemp("home"))


@pytest.fixture
def annotate(home, tmp_path):
    """Return the truth, and which of the model's ids is which annotated class."""

    def run(given, layout=detectors.dfine_fused, view=PETS, encoding="utf-8"):
        if isinstance(given, dict):
            (tmp_path / "val.json").write_text(json.dumps(given), encoding=encoding)
            given = tmp_path / "val.json"
        outputs = {name: array[None] for name, array in layout(objects()).items()}
        model = model_for(outputs)
        comparison = with_annotations(home, stored_comparison(home, model, outputs, {}, view=view), given)
        truth = load_truth(home, comparison.annotations)
        classes = match_classes(comparison, recognise(model, outputs, SIZE), truth, "val")
        return truth, {id_: classes.names[label] for id_, label in classes.of_model.items()}

    return run


def yolo(tmp_path, line="0 0.5 0.5 0.5 0.5\r\n\r\n", names=None, file="a.txt"):
    (folder := tmp_path / "set/labels/val").mkdir(parents=True)
    (folder / file).write_text(line)
    if names:
        (tmp_path / "set/data.yaml").write_text(f"path: .\nnames: {names}\n")
    return folder


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_classes_are_matched_by_name_and_pictures_by_file_name(annotate, encoding):
    truth, classes = annotate(coco(), encoding=encoding)
    assert [[box.xywh for box in picture.boxes] for picture in truth.pictures] == [[(80, 64, 160, 128)]]
    assert classes == {1: "Dog"}


@pytest.mark.parametrize(("layout", "dog"), [(detectors.yolov8, 16), (detectors.detr_softmax, 18)])
def test_the_number_of_class_scores_tells_cocos_numberings_apart(annotate, layout, dog):
    assert annotate(coco(), layout, View())[1] == {dog: "Dog"}


def test_a_column_of_ids_does_not_tell_them_apart(annotate):
    with pytest.raises(Refused, match=r"80 ids and one with 91.*--labels"):
        annotate(coco(), view=View())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"images": [{"id": 7, "file_name": "x.png"}]}, "does not list 1 of the 1 picture, such as a.png"),
        ({"images": [{"id": 7, "file_name": "a.png", "width": 9, "height": 9}]}, "another or a resized picture"),
        ({"images": [{"id": 7, "file_name": "x/a.png"}, {"id": 8, "file_name": "y/a.png"}]}, "could be x/a.png or y/"),
        ({"images": [{"id": 7, "file_name": "a.png"}, {"id": 7, "file_name": "b.png"}]}, "have the same id"),
        ({"categories": [{"id": 1, "name": "hund"}]}, r"No class of val.json \(hund\)"),
        ({"categories": []}, "category 1, which it does not list"),
        ({"annotations": []}, "no objects in these pictures"),
        ({"annotations": [{"image_id": 7, "category_id": 1, "bbox": [0, 0, -1, 1]}]}, r"annotations.0.bbox.2"),
    ],
)
def test_annotations_that_do_not_fit_are_refused(annotate, changes, message):
    with pytest.raises(Refused, match=message):
        annotate(coco(**changes))


def test_folders_tell_equal_file_names_apart():
    assert match_names(["y/a.png", "x/a.png", "c.png"], ["set/x/a.png", "set/y/a.png"], "it") == [1, 0, None]
    with pytest.raises(Refused, match="both fit"):
        match_names(["y/a.png", "x/a.png"], ["a.png"], "it")


@pytest.mark.parametrize(
    "line", ["0 0.5 0.5 0.5 0.5\r\n\r\n", "0 .25 .25 .75 .3 .5 .75", "0 0.5 0.5 0.5 0.5 0.4 0.4 2 0.6 0.6 2"]
)
def test_yolo_boxes_outlines_and_poses_give_the_same_box(annotate, tmp_path, line):
    folder = yolo(tmp_path, line, "[dog, cat]")
    truth, classes = annotate(folder)
    assert (truth.pictures[0].boxes[0].xywh, classes) == ((80, 64, 160, 128), {1: "dog"})
    assert annotate(pack_yolo(folder, tmp_path / "packed.zip"))[0] == truth
    assert annotate(tmp_path / shutil.make_archive(tmp_path / "whole", "zip", tmp_path / "set"))[0] == truth


def test_yolo_ids_without_names_are_the_models_unless_it_counts_from_one(annotate, tmp_path):
    folder = yolo(tmp_path)
    assert annotate(folder)[1] == {0: "cat"}
    with pytest.raises(Refused, match="YOLO labels count from 0"):
        annotate(folder, detectors.detr_softmax, View())


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"line": "0 160 128 160 128"}, "Line 1 of a.txt is not a YOLO label"),
        ({"line": "\ncat 0.5 0.5 0.5 0.5"}, "Line 2 of a.txt"),
        ({"line": "0 0.5 0.5 0.5 nan"}, "Line 1 of a.txt"),
        ({"line": "5 0.5 0.5 0.5 0.5"}, "the model has no such id"),
        ({"line": "5 0.5 0.5 0.5 0.5", "names": "[dog]"}, "data.yaml has no name for it"),
        ({"file": "other.txt"}, "no YOLO labels for these pictures"),
    ],
)
def test_yolo_labels_that_do_not_fit_are_refused(annotate, tmp_path, given, message):
    with pytest.raises(Refused, match=message):
        annotate(yolo(tmp_path, **given))
