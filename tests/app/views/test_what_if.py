import onnx
import pytest
from onnx import helper
from streamlit.testing.v1 import AppTest

from core.comparisons import storage
from core.figures.grid import cell_name
from core.figures.tables import speed_rows


@pytest.fixture
def model(tmp_path):
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", 8]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "relu", [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def what_if_page(comparison_id):
    from app.views import what_if
    from app.views.viewer import Selection, Viewer
    from core.comparisons import storage
    from core.home import Home
    from core.verdicts.judge import judge

    home = Home()
    comparison = storage.load(home, comparison_id)
    what_if.show(Selection(Viewer(home, "files"), judge(home, comparison), [comparison.reference]))


def said(page):
    assert not page.exception
    return " ".join(element.proto.body for element in page.get("html"))


def test_a_pasted_command_is_built_with_its_remarks_and_the_form_offers_a_batch(bench, model):
    comparison = bench.compare(model, runners=["ort"]).comparison
    page = AppTest.from_function(what_if_page, args=(comparison.id,), default_timeout=90).run()
    page.text_input[0].set_value("# trtexec --onnx=a.onnx --noTF32=false")
    page.selectbox[0].set_value("on the selected runners")
    assert "No selected cell has a runner" in said(page.button[0].click().run())

    page.selectbox[0].set_value("on every runner")
    remarks = said(page.button[0].click().run())
    assert "Read as: --noTF32. Dropped --onnx" in remarks and "turns it on" in remarks
    assert len(storage.load(bench.home, comparison.id).matrix) == 2

    page.button[1].click().run()
    page.number_input[-1].set_value(4).run()
    assert page.code[0].value == "--minShapes=x:1x8 --optShapes=x:4x8 --maxShapes=x:4x8"


def test_speed_bars_are_named_by_what_tells_them_apart(bench, model):
    pasted = "trtexec --onnx=a.onnx --optShapes=x:1x8 --maxShapes=x:4x8"
    flag_sets = [pasted, f"{pasted} --verbose", f"{pasted} --shapes=x:4x8"]
    comparison = bench.compare(model, runners=["rtx-1.7"], flag_sets=flag_sets).comparison
    assert [row["cell"].replace("TensorRT-RTX 1.7 · ", "") for row in speed_rows(comparison)] == [
        "batch 1 · shared flags only",
        "batch 1 · shared flags only (cell 2)",
        "batch 4 · --shapes=x:4x8",
    ]


def test_the_reference_is_told_from_onnx_runtime_as_a_runner(bench, model):
    comparison = bench.compare(model, runners=["ort"]).comparison
    assert {cell_name(cell, comparison) for cell in comparison.cells} == {"ONNX Runtime · reference", "ONNX Runtime"}
