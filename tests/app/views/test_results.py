"""The results page: its numbers, its address and its dialogs."""

import io
import json

import numpy as np
import pytest

from core.comparisons import changes, storage
from core.comparisons.view_address import address_of, with_address
from core.figures.charts import bars
from core.records import View, own_tolerance
from tests.rigs.bundles import imported_without_files
from tests.rigs.detectors import model_for
from tests.rigs.pages import boxes_comparison, built, press, results_page, said, saved
from tests.rigs.stored import stored_comparison


def test_the_caption_counts_as_the_finding_does_and_the_threshold_is_on_every_tab(page_home):
    comparison = boxes_comparison(page_home)
    words = said(results_page(comparison, cells="2"))
    assert "shifted moves 7 of 8 detections" in words and "8 detections · 7 moved · 1 slightly moved" in words

    page = results_page(comparison, cells="3", view="Tensors")
    words = said(page)
    assert "nonfinite 3 NaN" in words and "3 NaN values in boxes (2) and scores (1)" in words
    assert "broken boxes 2 0 [0, 3, 0]" in words and "broken scores 1 0 [0, 5]" in words
    assert page.slider[0].value == results_page(comparison, view="Environment").slider[0].value == 0.45


def test_errors_name_their_output_and_the_one_with_nan_is_never_left_out(page_home):
    reference = {f"y{n}": np.ones((1, 4), np.float32) for n in range(6)}
    off = {name: values * (2 if name == "y2" else 1.5) for name, values in reference.items()}
    runs = {"off": off, "nan": off | {"y5": np.float32([[1, 1, np.nan, 1]])}}
    comparison = saved(page_home, stored_comparison(page_home, model_for(reference), reference, runs))
    words = said(results_page(comparison, cells="2"))
    assert "error 1 in y2" in words and "✗ nan Output y5: It holds 1 NaN" in words
    assert words.index("Output y5") < words.index("Output y0") and "The first is at [0, 2]." in words


def test_settings_change_the_address_and_only_saving_changes_them_for_everyone(page_home):
    comparison = boxes_comparison(page_home)
    page = press(results_page(comparison), "Settings")
    next(box for box in page.selectbox if box.label == "Reference").set_value(2)
    page.selectbox("reading-layout").set_value("tensors")
    page.number_input[0].set_value(0.001)
    press(page, "Apply")
    address = {"threshold": "0.45", "reference": "2", "layout": "tensors", "tolerance": "0.001,0.1"}
    assert page.query_params == {"id": comparison.id, **address}
    assert storage.load(page_home, comparison.id).view == View()

    again = results_page(comparison, **address)
    assert "Only at this address: reference shifted, layout tensors only, tolerance 0.001 to 0.1." in said(again)
    assert all(f"{name}=" in press(again, "Export").get("link_button")[1].proto.url for name in address)
    press(again, "Save for everyone")
    view = storage.load(page_home, comparison.id).view
    assert view == View(reference=2, layout="tensors", tolerance=own_tolerance(0.001, None))
    assert "Only at this address" not in said(again) and again.query_params == {"id": comparison.id}


def test_an_address_outlives_a_change_of_the_saved_view(page_home):
    comparison = boxes_comparison(page_home)
    views = View(threshold=0), View(threshold=0.123456789, reference=1, layout="dfine", tolerance=own_tolerance(0, 1))
    for mine, theirs in views, views[::-1]:
        changes.set_view(page_home, comparison.id, theirs)
        assert with_address(storage.load(page_home, comparison.id), address_of(mine)).view == mine


def test_a_bad_address_says_what_it_ignores(page_home):
    bad = {"threshold": "nan", "reference": "99", "layout": "yolo9000", "tolerance": "1,a"}
    words = said(results_page(boxes_comparison(page_home), **bad))
    assert all(f"The {name} in this address is not used." in words for name in bad)
    assert "shifted moves 7 of 8" in words


@pytest.mark.parametrize("button", ["Settings", "Edit", "More", "Export"])
def test_a_dialog_does_not_follow_to_the_next_comparison(page_home, button):
    first, second = boxes_comparison(page_home), boxes_comparison(page_home)
    page = press(results_page(first, view="Environment"), button)
    assert page.run().get("dialog")
    for comparison in second, first:
        page.query_params["id"] = comparison.id
        assert not page.run().get("dialog")


def test_a_diff_compares_any_two_cells_and_logs_read_plainly(page_home):
    def cell(number, release):
        cell = built(page_home, number, release, log=f"[I] fused a\x1fb\x1ec on {'abc'[number - 4]}\n")
        layers = page_home.files.put_stream(io.BytesIO(json.dumps([f"layer-{release}"]).encode()))
        return cell.replace(result=cell.result.replace(layers=layers))

    comparison = boxes_comparison(page_home, [cell(4, "1.5"), cell(5, "1.6"), cell(6, "1.7")])
    page = results_page(comparison, cells="4", view="Build logs")
    assert "fused a · b · c on a" in said(page) and [caption.value for caption in page.caption][-1] == "1 line"

    page = results_page(comparison, cells="4-5-6", view="Build logs", diff="true")
    page.selectbox("pair-1").set_value(6).run()
    assert page.query_params["pair"] == "4-6"
    assert "− [I] fused a · b · c on a" in said(page) and "+ [I] fused a · b · c on c" in said(page)
    table = results_page(comparison, view="Layers", pair="6-4").dataframe[0].value
    assert ("".join(table["name A"]), "".join(table["name B"])) == ("layer-1.7", "layer-1.5")


def test_a_long_bar_name_wraps_and_keeps_its_end():
    name = "TensorRT-RTX 1.7 · --memPoolSize=workspace:2048M --builderOptimizationLevel=0"
    chart = bars([{"cell": name, "ms": 1}], "ms").to_dict()
    assert chart["data"]["values"][0]["name"].split("\n")[-1].endswith("--builderOptimizationLevel=0")
    assert chart["encoding"]["y"]["axis"]["labelLimit"] == 0


def test_a_comparison_without_its_model_offers_nothing_that_builds(page_home):
    page = results_page(imported_without_files(page_home), view="Tensors")
    assert "Nothing can be built for this comparison" in said(page)
    assert [button.label for button in page.button] == ["Settings", "Export", "Share", "More", "Edit"]
