from streamlit.testing.v1 import AppTest

from core.comparisons.imported import ResultFile
from tests.paths import CASES


def export_page(comparison_id, sees_all):
    from app.views import export
    from app.views.viewer import Selection, Viewer
    from core.comparisons import storage
    from core.home import Home
    from core.verdicts.judge import judge

    home = Home()
    viewer = Viewer(home, "files", owner=sees_all, sees_model=sees_all, sees_pictures=sees_all)
    export.show(Selection(viewer, judge(home, storage.load(home, comparison_id)), []))


def import_page():
    from app.views import export
    from core.home import Home

    export.show_import(Home())


def test_the_dialog_offers_each_viewer_only_what_they_may_see(bench):
    comparison = bench.compare(CASES / "builds/attention-head64.onnx", runners=["rtx-1.7"]).comparison
    for sees_all, query in (True, ""), (False, "&without_model=1"):
        page = AppTest.from_function(export_page, args=(comparison.id, sees_all), default_timeout=90).run()
        page.button[0].click().run()
        urls = [button.proto.url for button in page.get("link_button")]
        assert urls[:5] == [
            f"files/export/logs?threshold=0.45&without_model=1{'&with_pictures=1' * sees_all}",
            *(f"files/export/{format}?threshold=0.45{query}" for format in ("bundle", "html", "issue", "csv")),
        ]
        assert page.code[0].value.startswith("[BUG] TensorRT-RTX 1.7")
        assert ("it is not included" in page.code[1].value) != sees_all


def test_the_uploader_says_why_it_refuses_a_file(bench):
    page = AppTest.from_function(import_page, default_timeout=90).run()
    page.file_uploader[0].upload("b.zip", b"PK nothing").run()
    assert not page.exception and "b.zip is not a whole, readable zip" in page.get("html")[0].proto.body


def test_the_dialog_lets_the_user_pick_the_fault_and_fill_in_the_machine(bench):
    folder = CASES / "detections"
    results = [ResultFile(name, folder / f"{name}.json") for name in ("crushed", "all-nan")]
    comparison = bench.compare(folder / "fused.onnx", pictures=[folder / "frame.png"], results=results).comparison
    page = AppTest.from_function(export_page, args=(comparison.id, True), default_timeout=90).run()
    assert page.button[0].click().run().code[0].value.startswith("all-nan gives")
    page.selectbox[0].set_value(1)
    page.text_input(f"issue-{comparison.id}-gpu").set_value("RTX 5090").run()
    assert page.code[0].value == "crushed loses 12 of 12 detections: fused.onnx on RTX 5090"
    assert page.get("link_button")[1].proto.url == "files/export/bundle?threshold=0.45&cell=1&gpu=RTX+5090"
