"""Whole searches for wrong numbers, on an ONNX Runtime that has been given faults."""

import numpy as np
import onnx
import pytest

from core.comparisons import changes
from core.records import View
from tests.paths import CASES
from tests.rigs.investigations import FAULTY, chain, investigate, open_faulty_bench

RUNS = CASES / "runs"


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    bench = open_faulty_bench(tmp_path_factory.mktemp("faulty"))
    yield bench
    bench.close()


@pytest.fixture(scope="module")
def buried(faulty):
    tensors = [("x", RUNS / "x.npy"), ("grid", RUNS / "grid.npy")]
    return faulty.compare(RUNS / "buried-gridsample-opset20.onnx", runners=[FAULTY], tensors=tensors)


def test_locate_names_the_node_and_measures_error_by_depth(faulty, buried):
    finding = investigate(faulty, buried, "locate")
    assert finding.nodes == ("sample",)
    assert {(int(row["depth"]) >= 25, row["result"]) for row in finding.table} == {(False, "right"), (True, "off")}
    assert {(one.depth >= 25, one.off) for one in finding.measurements} == {(False, False), (True, True)}


def test_reduce_keeps_that_node_with_nothing_of_the_users(faulty, buried):
    finding = investigate(faulty, buried, "reduce")
    assert (finding.nodes, finding.anonymous) == (("sample",), True)
    model = onnx.load(faulty.home.files.path(finding.model.file), format="protobuf")
    assert [node.op_type for node in model.graph.node] == ["GridSample"]
    assert b"stem" not in model.SerializeToString()
    grid = np.load(RUNS / "grid.npy")
    assert not any(np.array_equal(faulty.home.files.array(sha), grid) for sha in finding.model_inputs.values())


def test_a_rewrite_is_confirmed_by_its_numbers_and_timed(faulty, buried):
    (cure,) = investigate(faulty, buried, "workaround").workarounds
    assert (cure.rewrite, cure.verdict) == ("gridsample-opset18", "match")
    assert cure.latency_ms > 0


def test_a_fault_that_vanishes_when_a_tensor_is_exposed_is_a_finding_and_then_a_workaround(faulty, tmp_path):
    judged = faulty.compare(chain(tmp_path / "fused.onnx", "Abs", "Neg"), runners=[FAULTY])
    finding = investigate(faulty, judged, "locate")
    assert "vanishes when t1 is exposed" in finding.summary
    assert finding.nodes == ("Abs0", "Neg1")
    assert investigate(faulty, judged, "workaround").workarounds[0].rewrite == "extra-output:t1"


def test_nan_is_traced_to_where_it_first_appears(faulty, tmp_path):
    judged = faulty.compare(chain(tmp_path / "nan.onnx", "Sin", "Softsign", "Exp", "Cos"), runners=[FAULTY])
    # The search follows the view that it was started from. In the saved one, this cell is not bad.
    changes.set_view(faulty.home, judged.comparison.id, View(reference=judged.bad_cells[0].number))
    assert investigate(faulty, judged, "locate").nodes == ("Softsign1",)
