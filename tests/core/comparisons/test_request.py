"""The options of a request, which commands, pages and the HTTP API share."""

from pathlib import Path

import pytest

from core.comparisons.request import Choices, Request
from core.comparisons.submission import Submission, Upload
from core.errors import Refused
from core.records import Comparison, Options, View, own_tolerance

MODEL = Path("model.onnx")


def test_every_choice_survives_the_trip_to_a_server():
    given = {
        "runners": ("ort",),
        "flags": ("", "--fp16"),
        "gpus": ("H100",),
        "preset": "yolo",
        "preprocess": {"resize": "stretch"},
        "threshold": 0,
        "layout": "tensors",
        "labels": ("cat",),
        "tolerance": own_tolerance(0.01, 0.2),
        "timeout_s": 5,
        "require_gpu": True,
        "calibrations": {"my.cache": "TRT-8601-MinMaxCalibration\nx: 3c01\n"},
        "control": False,
        "rebuild": True,
        "like": "abc",
        "name": "nightly",
        "reference_cell": "ort",
        "nvinfer": "[property]\n",
    }
    assert given.keys() == Choices.model_fields.keys()
    request = Request(model=MODEL, **given)
    sent = Submission(model=Upload(name="m.onnx", sha256="0" * 64), **request.given_for(Choices))
    received = Submission.model_validate_json(sent.model_dump_json(exclude_defaults=True))
    assert Request(model=MODEL, **received.given_for(Choices)) == request
    assert request.view == View(threshold=0, layout="tensors", labels=("cat",), tolerance=given["tolerance"])
    assert request.options == Options(timeout_s=5, require_gpu=True, control=False, calibrations=given["calibrations"])


@pytest.mark.parametrize(("given", "message"), [({"threshold": 2}, "threshold"), ({"timeout_s": 0}, "timeout")])
def test_a_value_out_of_range_is_refused_at_once(given, message):
    with pytest.raises(Refused, match=f"The {message} cannot be"):
        Request(model=MODEL, **given)


def test_an_earlier_view_fills_only_what_is_not_given():
    earlier = Comparison(id="a", name="m", created_at=0, view=View(threshold=0.2, layout="tensors", reference=3))
    assert Request(model=MODEL, threshold=0.45).with_defaults_from(earlier).view == View(layout="tensors")
