"""Where class names come from."""

import pytest

from core.detections.class_names import class_names
from core.detections.recognise import recognise
from tests.rigs.detectors import DETECTORS, SIZE, objects


def names(layout, metadata=None, labels=None, rows=None):
    detector = DETECTORS[layout]
    model = detector.model.replace(metadata=metadata or {})
    return class_names(model, recognise(model, detector.outputs(objects() if rows is None else rows), SIZE), labels)


def test_coco_is_numbered_as_each_family_does():
    assert names("yolov8")[15] == names("dfine-fused")[15] == "cat"
    assert [names("detr-softmax")[i] for i in (1, 17, 47, 67, 90)] == [
        "person",
        "cat",
        "cup",
        "dining table",
        "toothbrush",
    ]


def test_a_model_with_few_classes_is_not_taken_for_coco():
    assert names("mmdeploy", rows=objects() % [999, 999, 999, 999, 1, 8]) == {}


@pytest.mark.parametrize(
    "metadata", [{"names": "{0: 'grün', 1: 'b'}"}, {"names": '["grün", "b"]'}, {"id2label": '{"0": "grün", "1": "b"}'}]
)
def test_metadata_beats_coco_and_the_users_labels_beat_both(metadata):
    assert names("dfine", metadata) == {0: "grün", 1: "b"}
    assert names("dfine", metadata, ["x", "", "z"]) == {0: "x", 2: "z"}


@pytest.mark.parametrize(
    "text",
    ["print('x')", "{0: ", "[" * 50_000, repr(["a"] * 100_000), "{[]: 1}", "\0", "7"],
    ids=lambda text: repr(text[:9]),
)
def test_metadata_that_is_no_small_literal_is_ignored(text):
    assert names("yolov8", {"names": text})[0] == "person"
