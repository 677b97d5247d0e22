"""What leaves is chosen from a list. These tests need no runner."""

import json
import typing

import pytest

from core.detections.metadata import declared_names, export_fraction
from core.detections.recognise import preset_for, recognise
from core.exports.allowed import ALLOWED
from core.exports.outgoing import outgoing
from core.exports.redact import reading_metadata, redacted
from core.figures.grid import grid_of
from core.home import Home
from core.models.info import ModelInfo
from core.records import Cell, Comparison, Inputs, ModelFiles, Picture, Result, Sample, StoredModel
from core.sharing import links
from core.store.tables import shares
from core.verdicts.judge import judge
from runners.records import Record
from runners.runner import Runner
from tests.paths import ROOT

RULES = {"kept", "scrubbed", "name", "log", "picture_name", "sample_name", "metadata", "with_model", "never"}
ABSENT = "0" * 64
EXPORTS = [json.loads(line) for line in (ROOT / "tests/core/detections/exports.jsonl").read_text().splitlines()]


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home")


def records_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Record):
        return {annotation}.union(*(records_in(field.annotation) for field in annotation.model_fields.values()))
    return set().union(*map(records_in, typing.get_args(annotation)))


def comparison_with(*, labels=("a",), flags=("",), pictures=(), metadata=None):
    runners = [Runner(id=label, label=label, product="tensorrt") for label in labels]
    cells = [(runner, text) for runner in runners for text in flags]
    info = ModelInfo(inputs=(), outputs=(), metadata=metadata or {})
    samples = [Sample(tensors={"x": ABSENT}, picture=Picture(name=name, file=ABSENT, size=(1, 1))) for name in pictures]
    return Comparison(
        id="abc",
        name="m.onnx",
        created_at=0,
        model=StoredModel(name="m.onnx", files=ModelFiles(file=ABSENT), info=info, size_bytes=1),
        inputs=Inputs(samples=samples),
        cells=[Cell(number=n, runner=r, flags=f, result=Result(trouble="No GPU.")) for n, (r, f) in enumerate(cells)],
    )


def test_every_stored_field_has_a_rule():
    stored = {f"{record.__name__}.{field}" for record in records_in(Comparison) for field in record.model_fields}
    listed = {f"{record.__name__}.{field}" for record, rules in ALLOWED.items() for field in rules}
    assert not stored - listed, f"Give these a rule in core/exports/allowed.py: {', '.join(sorted(stored - listed))}"
    assert not listed - stored
    assert {rule for rules in ALLOWED.values() for rule in rules.values()} <= RULES


def test_a_field_without_a_rule_does_not_leave(home, monkeypatch):
    monkeypatch.delitem(ALLOWED[Result], "trouble")
    public = redacted(home, comparison_with(), with_model=True, with_pictures=True)
    assert public.cells[0].result == Result()


@pytest.mark.parametrize(
    "export", [one for one in EXPORTS if one["model"].get("metadata")], ids=lambda one: one["name"]
)
def test_the_metadata_that_leaves_is_enough_to_read_the_outputs(export):
    model = ModelInfo.model_validate(export["model"])
    public = model.replace(metadata=reading_metadata(model))
    assert recognise(public, None, export["size"]) == recognise(model, None, export["size"])
    for read in preset_for, declared_names, reading_metadata, lambda info: export_fraction(info, "iou"):
        assert read(public) == read(model)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["orin@15W", "orin@30W", "orin@maxn", "orin@low"], ["orin@15W", "orin@30W", "orin@maxn", "orin@low"]),
        (["192.168.0.7", "192.168.0.8", "HOST"], ["HOST", "HOST2", "HOST3"]),
    ],
)
def test_columns_and_rows_that_differ_still_differ(home, labels, expected):
    flags = ["--timingCacheFile=/home/ana/t.cache", "--timingCacheFile=/home/bo/t.cache"]
    public = redacted(home, comparison_with(labels=labels, flags=flags), with_model=False, with_pictures=False)
    grid = grid_of(judge(home, public))
    assert [column.label for column in grid.columns] == expected
    assert len(grid.rows) == 2 and "/home" not in public.model_dump_json()


def test_pictures_have_their_names_only_where_they_are_included(home):
    comparison = comparison_with(pictures=["frame@2x.png", "acme/frame@3x.png"])
    for with_pictures, names in (True, ["frame@2x.png", "acme/frame@3x.png"]), (False, ["picture-1", "picture-2"]):
        public = redacted(home, comparison, with_model=False, with_pictures=with_pictures)
        assert [picture.name for picture in public.inputs.pictures] == names


def test_a_link_of_format_1_opens_without_what_it_should_not_have_stored(home):
    comparison = comparison_with(pictures=["acme/a.png"], metadata={"customer": "acme"})
    token, _ = links.create_link(home, comparison)
    old = links.Share(comparison=comparison).model_dump_json(exclude={"only_allowed"})
    home.database.write(shares.update().values(record=old))
    opened = links.open_link(home, token)[1].comparison
    assert len(opened.cells) == 1 and "acme" not in opened.model_dump_json()


def test_nothing_is_promised_that_an_import_came_without(home):
    comparison = comparison_with(pictures=["a.png"])
    link = links.create_link(home, comparison, with_model=True, with_pictures=True)[1]
    assert link.describe().startswith("Results only")
    sent = outgoing(home, comparison, "bundle", with_model=True, with_pictures=True)
    assert [part.endswith("which this comparison does not have") for part in sent.left_out] == [True, True, False]
    assert not [part for part in sent.included if "weights" in part or "pictures" in part]
