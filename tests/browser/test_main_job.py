"""The pages, in real Chromium, on real runners."""

import re

import pytest
from playwright.sync_api import expect

from core.comparisons import storage
from core.comparisons.imported import ResultFile
from tests.paths import CASES
from tests.rigs import models
from tests.rigs.browser import Server, cut_off
from tests.rigs.homes import eventually
from tests.rigs.models import T, constant, node, value
from tests.rigs.scenes import DETECTOR, write_scenes

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("pages")]
DETECTIONS = CASES / "detections"


def upload(page, label, *paths):
    page.get_by_test_id("stFileUploader").filter(has_text=label).first.locator("input").set_input_files(paths)


def cells(page):
    return page.locator("button.cell")


def open_tab(page, title):
    page.get_by_role("tab", name=title).click()
    expect(page).to_have_url(re.compile(f"view={title.split()[0]}"))


def test_upload_start_reload_mid_build_and_read_a_log(page, server, bench, tmp_path):
    page.goto(server.url)
    upload(page, "ONNX model", DETECTOR)
    upload(page, "Pictures", *write_scenes(tmp_path, 2))
    expect(page.get_by_text("What the network sees")).to_be_visible()
    expect(page.get_by_role("checkbox", name="TensorRT 10.14", exact=True)).to_be_attached()
    expect(page.get_by_text(re.compile(r"\d GB")).first).to_be_visible()
    assert cut_off(page, "[data-testid=stCheckbox] [data-testid=stMarkdownContainer], [data-testid=stCheckbox] p") == []
    page.get_by_text("--fp16", exact=True).click()
    page.get_by_text("Time limit, rebuilding and").click()
    page.get_by_text("Build again even if").click()
    page.get_by_role("button", name="Start 8 cells").click()

    expect(page).to_have_url(re.compile(r"/results\?id=\w+"))
    comparison_id = re.search(r"id=(\w+)", page.url)[1]
    eventually(lambda: any(cell.state == "running" for cell in storage.load(bench.home, comparison_id).matrix))
    page.reload()
    expect(cells(page).filter(has_text="built")).to_have_count(8)
    expect(page.locator(".finding")).to_contain_text("1.4, 1.5, 1.6 and 1.7 build it (not run) with every flag set.")
    expect(page.get_by_alt_text(re.compile("picture with [1-9]"))).to_be_visible()

    open_tab(page, "Build logs")
    expect(page.locator(".log").first).to_contain_text("Engine built")
    page.get_by_role("textbox", name="Search").fill("GridSample")
    page.keyboard.press("Enter")
    expect(page.locator(".log").first.locator("div").first).to_contain_text("GridSample")
    log = page.request.get(f"{server.url}/api/comparisons/{comparison_id}/cells/1/log")
    assert "=== build ===" in log.text()


def test_an_example_installs_its_runners_and_the_app_outlives_the_segfaults(page, new_bench):
    fresh = Server(new_bench(DOCKER_HOST="unix:///nonexistent"))
    try:
        page.goto(fresh.url)
        expect(page.get_by_role("link", name=re.compile("License"))).to_be_visible()
        example = page.locator(".st-key-example-attention")
        example.get_by_role("button", name=re.compile(r"Install \d+ MB and run")).click()
        expect(page.locator(".finding")).to_have_text(
            "TensorRT-RTX 1.4 and 1.7 crash while building (SIGSEGV); TensorRT-RTX 1.5 and 1.6 build it (not run).",
            timeout=300_000,
        )
        expect(page.locator(".log").first).to_contain_text("Segmentation fault")
        page.get_by_role("link", name="Runners").click()
        expect(page.get_by_text("Installed: Python environment")).to_have_count(4)
    finally:
        fresh.close()


def test_one_line_of_flags_adds_a_row_and_a_bad_one_is_explained(page, server, bench):
    comparison = bench.compare(CASES / "builds/attention-head512.onnx", runners=["rtx-1.5", "rtx-1.6"]).comparison
    page.goto(f"{server.url}/results?id={comparison.id}")
    field = page.get_by_role("textbox", name="Try other flags")
    field.fill("--fp61")
    field.press("Enter")
    expect(page.get_by_role("alert").filter(has_text="--fp16")).to_be_visible()
    field.fill("trtexec --onnx=m.onnx --decomposableAttentions='*'")
    field.press("Enter")
    expect(cells(page).filter(has_text="built")).to_have_count(2)

    page.get_by_text("Differences only").click()
    expect(page.get_by_text("timings are ignored")).to_be_visible()
    expect(page.locator(".log .a").first).to_be_attached()


def test_every_view_has_a_url_and_the_threshold_starts_no_job(page, server, bench):
    results = [ResultFile(name, DETECTIONS / f"{name}.json") for name in ("rounded", "one-lost", "all-nan")]
    comparison = bench.compare(
        DETECTIONS / "fused.onnx", pictures=[DETECTIONS / "frame.png"], results=results
    ).comparison
    page.goto(f"{server.url}/results?id={comparison.id}")
    expect(page.get_by_text("0 detections · 12 lost")).to_be_visible()
    cells(page).filter(has_text="wrong").click()
    expect(page.get_by_text("11 detections · 1 lost")).to_be_visible()
    expect(page).to_have_url(re.compile("cells=1-3-2"))
    open_tab(page, "Scores")
    expect(page.get_by_test_id("stVegaLiteChart")).to_have_count(2)
    open_tab(page, "Tensors")

    page.goto(page.url + "&threshold=0.8")
    expect(page.get_by_text("NaN and infinity by column")).to_be_visible()
    expect(page.locator("button.cell[aria-pressed=true]")).to_have_count(3)
    expect(cells(page).filter(has_text="match")).to_have_count(2)
    for title, words in ("Layers", "has layers"), ("Speed", "No engine"), ("Environment", "Preprocessing"):
        open_tab(page, title)
        expect(page.get_by_text(words)).to_be_visible()


def test_a_bad_upload_gets_one_message(page, server, bench, tmp_path):
    (tmp_path / "pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n")
    page.goto(server.url)
    upload(page, "ONNX model", tmp_path / "pointer.onnx")
    expect(page.get_by_role("alert")).to_have_text(re.compile("pointer.onnx.*Git LFS"))

    page.reload()
    (tmp_path / "notes.jpg").write_text("not a picture")
    upload(page, "ONNX model", DETECTOR)
    upload(page, "Pictures", tmp_path / "notes.jpg")
    expect(page.get_by_role("alert")).to_have_text(re.compile("notes.jpg"))
    expect(page.get_by_role("button", name=re.compile("Start"))).to_be_disabled()


def test_markup_in_names_stays_text_and_no_page_calls_anyone(page, server, bench, tmp_path):
    bait = f"![a]({server.url}/bait) <img src={server.url}/bait> **b**"
    shape = [1, 3, 32, 32]
    nodes = [node("Mul", [f"in{bait}", "k"], [bait], name=bait)]
    model = models.save(
        tmp_path / "m.onnx",
        nodes,
        [value(f"in{bait}", T.FLOAT, shape)],
        [value(bait, T.FLOAT, shape)],
        [constant("k", 1e6)],
    )
    picture = write_scenes(tmp_path, 1)[0].rename(tmp_path / "![a](bait) <img src=bait>.jpg")
    comparison = bench.compare(model, pictures=[picture], runners=["rtx-1.5", "ort"], name=bait).comparison
    requests = []
    page.on("request", lambda request: requests.append(request.url))

    page.goto(f"{server.url}/results?id={comparison.id}&view=Tensors")
    expect(page.get_by_role("heading", name=bait)).to_be_visible()
    page.get_by_role("button", name="Check the ranges").click()
    expect(page.get_by_text(f"{bait} exceeds FP16's")).to_be_visible()
    open_tab(page, "Build logs")
    expect(page.locator(".log").first).to_contain_text(bait)
    open_tab(page, "Environment")
    expect(page.get_by_text("The same build by hand")).to_be_visible()
    page.get_by_role("link", name="History").click()
    expect(page.get_by_text(bait).first).to_be_visible()
    page.get_by_role("link", name="New comparison").click()
    upload(page, "ONNX model", model)
    expect(page.get_by_text("Flag sets", exact=True)).to_be_visible()
    assert [url for url in requests if "bait" in url or not url.startswith((server.url, "data:", "blob:"))] == []
