"""Finished comparisons that need no runner, and the results page without a browser."""

import html
import io
import json
import re

import numpy as np
import pytest
from streamlit.testing.v1 import AppTest

from core.comparisons import storage
from core.home import Home
from core.jobs.queue import new_id
from core.records import Cell, Result
from runners.outcome import Outcome
from runners.runner import Runner
from tests.rigs import detectors
from tests.rigs.stored import stored_comparison


@pytest.fixture
def page_home(tmp_path, monkeypatch):
    monkeypatch.setenv("TRTDIFF_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TRTDIFF_RUNNERS", str(tmp_path / "runners"))
    return Home()


def saved(home, comparison, **fields):
    comparison = comparison.replace(id=new_id(), **fields)
    with home.database.writing() as connection:
        storage.write_header(connection, comparison)
        storage.write_cells(connection, comparison.id, [*comparison.cells, *comparison.controls])
    return comparison


def built(home, number, release, flags="", log="[I] Engine built\n"):
    """A cell that was built and not run."""
    runner = Runner(id=f"rtx-{release}", label=f"TensorRT-RTX {release}", product="rtx", version=release)
    result = Result(outcome=Outcome(stage=None, build_s=number), log=home.files.put_stream(io.BytesIO(log.encode())))
    return Cell(number=number, runner=runner, flags=flags, result=result)


def boxes_comparison(home, more=(), **fields):
    """Cell 1 agrees. Cell 2 moves one box slightly and the others far. Cell 3 has NaN in two outputs."""
    rows = detectors.objects()
    moved = rows.copy()
    moved[:, [0, 2]] += (rows[:, [2]] - rows[:, [0]]) * np.array([[0.07]] + [[0.3]] * (len(rows) - 1))
    detector = detectors.DETECTORS["dfine"]
    broken = detector.outputs(rows)
    broken["boxes"][0, 3, :2] = broken["scores"][0, 5] = np.nan
    runs = {"agrees": detector.outputs(rows), "shifted": detector.outputs(moved), "broken": broken}
    comparison = stored_comparison(home, detector.model, detector.outputs(rows), runs)
    return saved(home, comparison, cells=(*comparison.cells, *more), **fields)


def _script():
    from app.views import results

    results.show()


def results_page(comparison, **parameters):
    page = AppTest.from_function(_script, default_timeout=90)
    page.query_params.update(id=comparison.id, **parameters)
    return page.run()


def said(page):
    """The page's text, without markup."""
    assert not page.exception
    parts = [element.proto.body for element in page.get("html")]
    markup = " ".join([*parts, *(json.loads(element.proto.json) for element in page.get("bidi_component"))])
    return " ".join(html.unescape(re.sub(r"<style.*?</style>|<[^>]*>", " ", markup, flags=re.S)).split())


def press(page, label):
    return [button for button in page.button if button.label == label][-1].click().run()
