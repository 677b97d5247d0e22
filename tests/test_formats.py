"""What earlier releases stored opens whole. Never change a fixture in formats/: add the next with keep_formats.py.

The first home holds real results of an H200, so these tests also hold today's judging against them.
"""

import json
import tarfile

import pytest

from core.comparisons import changes, storage
from core.engines.layers import compare_layers, read_layers
from core.exports.export import export
from core.exports.importing import import_bundle
from core.exports.manifest import VERSION
from core.home import Home
from core.sharing.links import open_link
from core.store.database import revisions
from core.suites import storage as suites
from core.suites.decide import decide
from core.verdicts.as_json import comparison_json
from core.verdicts.judge import judge
from tests.paths import ROOT
from tests.rigs.homes import Bench, verdicts

FOLDERS = sorted((ROOT / "tests/formats").iterdir())
pytestmark = pytest.mark.xdist_group("formats")


def unpack_home(folder, target):
    with tarfile.open(folder / "home.tar.xz") as archive:
        archive.extractall(target, filter="data")
    return target / "home"


def assert_says(home, comparison, expected):
    cells = comparison_json(judge(home, comparison))["cells"]
    assert comparison.name == expected["name"]
    assert [
        {key: cell[key] for key in known} for cell, known in zip(cells, expected["cells"], strict=True)
    ] == expected["cells"]


def assert_decides(home, expected):
    found = {suite.id: decide(home, suite).decision for suite in suites.recent(home, limit=9)}
    assert found == expected.get("suites", {})


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def kept(request):
    return request.param, json.loads((request.param / "expected.json").read_text())


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    home = Home(unpack_home(FOLDERS[0], tmp_path_factory.mktemp("recorded")))
    comparisons = [storage.load(home, one) for one in storage.recent(home)]
    return home, {comparison.name.removesuffix(".onnx"): judge(home, comparison) for comparison in comparisons}


def test_each_version_of_a_format_has_a_fixture():
    assert len(FOLDERS) >= max(VERSION, len(revisions()))


def test_a_kept_home_opens_whole_and_can_be_built_on(kept, venv_runners, tmp_path):
    folder, expected = kept
    bench = Bench(unpack_home(folder, tmp_path), venv_runners)
    home = bench.home
    assert set(storage.recent(home)) == set(expected["comparisons"])
    for comparison_id, says in expected["comparisons"].items():
        assert_says(home, storage.load(home, comparison_id), says)
    assert_says(home, open_link(home, expected["share"])[1].comparison, expected["comparisons"][expected["built"]])
    assert_decides(home, expected)

    built = storage.load(home, expected["built"])
    export(home, built, "issue", tmp_path / "issue.md", with_model=True, with_pictures=True)
    assert "Segmentation fault" in (tmp_path / "issue.md").read_text()
    assert [conclusion.kind for conclusion in built.conclusions] == ["bisect"]
    try:
        with bench.active():
            assert verdicts(bench.finish(changes.extend(home, built.id, runners=["rtx-1.5"])))[-1] == "built"
    finally:
        bench.close()


def test_a_kept_bundle_and_backup_open_whole(kept, new_bench):
    folder, expected = kept
    bench = new_bench()
    assert bench.run("restore", folder / "backup.tar").returncode == 0
    assert_decides(bench.home, expected)
    assert_says(bench.home, storage.load(bench.home, expected["built"]), expected["comparisons"][expected["built"]])
    assert_says(
        bench.home, import_bundle(bench.home, folder / "bundle.zip"), expected["comparisons"][expected["bundled"]]
    )


@pytest.mark.parametrize(
    ("model", "known"),
    [
        ("gridsample-opset18", ["match"] * 3),
        ("gridsample-opset20", ["wrong", "wrong", "match", "unavailable"]),
        ("buried-gridsample-opset18", ["match"] * 3),
        ("buried-gridsample-opset20", ["wrong", "wrong", "match"]),
        ("fp16-overflow", ["match", "wrong"] * 2),
        ("attention-then-fp8", ["wrong"]),
        ("shapes-detector", ["match"] * 2),
    ],
)
def test_results_recorded_on_a_gpu_get_their_known_verdicts(recorded, model, known):
    judged = recorded[1][model]
    assert verdicts(judged) == known
    assert {cell.result.outcome.observed.gpu for cell in judged.comparison.matrix} == {"NVIDIA H200"}


def test_a_real_inspectors_layers_show_the_precision_that_ran(recorded):
    home, judged = recorded
    default, half = (
        read_layers(home.files.path(cell.result.layers)) for cell in judged["shapes-detector"].comparison.matrix
    )
    assert "fp16" not in {layer.precision for layer in default}
    assert sum(layer.precision == "fp16" for layer in half) > len(half) / 2
    assert any("GridSample" in node for layer in default for node in layer.nodes)
    assert "other precision" in {row.change for row in compare_layers(default, half)}
