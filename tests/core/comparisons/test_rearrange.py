"""Rows and columns can be renamed and removed, and no result is lost by it."""

import pytest

from core.comparisons import changes, storage
from core.comparisons.earlier import versions_of
from core.comparisons.matrix import matrix_cells, spelled_as_rows, with_headings
from core.comparisons.rearrange import remove_line, rename_line
from core.errors import Refused
from core.exports.redact import redacted
from core.figures.grid import cell_name, grid_of
from core.investigations.records import Plan
from core.jobs import queue
from core.jobs.slots import background_slot
from core.records import Conclusion, View
from core.verdicts.judge import judge
from tests.rigs.pages import boxes_comparison, built, saved

EXACT = "--noTF32 --builderOptimizationLevel=0"


@pytest.fixture
def comparison(page_home):
    """Cells 1 to 3 are imported. Cells 4 to 7 are two releases with two flag sets."""
    places = [(release, flags) for release in ("1.6", "1.7") for flags in ("", EXACT)]
    return boxes_comparison(page_home, [built(page_home, n, *place) for n, place in enumerate(places, 4)])


def numbers(comparison):
    return [cell.number for cell in comparison.matrix]


def test_another_spelling_of_the_same_flags_adds_no_row(comparison):
    typed = ["trtexec --onnx=a.onnx --builderOptimizationLevel=0  --noTF32", "--verbose", "--fp16 ", "--fp16"]
    spelled = spelled_as_rows(comparison, typed)
    assert spelled == [EXACT, "", "--fp16 ", "--fp16 "]
    assert [cell.flags for cell in matrix_cells(comparison, [comparison.cell(4).runner], spelled, [])] == ["--fp16 "]


def test_a_heading_keeps_its_facts_beside_it_and_passes_to_new_cells(page_home, comparison):
    rename_line(page_home, comparison.id, "row", 5, " exact ")
    rename_line(page_home, comparison.id, "column", 6, "candidate")
    rename_line(page_home, comparison.id, "column", 2, "orin")
    now = storage.load(page_home, comparison.id)
    judged = judge(page_home, now)
    grid = grid_of(judged)
    assert [row.label for row in grid.rows] == ["default", f"exact: {EXACT}", "made elsewhere"]
    assert (grid.columns[-1].label, grid.columns[-1].note) == ("candidate", "TensorRT-RTX 1.7 · 1.7")
    assert cell_name(now.cell(7), now) == "candidate · exact"
    assert judged.summary.startswith("orin moves") and now.cell(2).runner.id == "orin"
    assert redacted(page_home, now, with_model=False, with_pictures=False).cell(7).row_name == "exact"
    new = with_headings(now, [built(page_home, 8, "1.7", "--fp16"), built(page_home, 9, "1.5", EXACT)])
    assert [(cell.row_name, cell.column_name) for cell in new] == [("", "candidate"), ("exact", "")]

    rename_line(page_home, comparison.id, "row", 7, "")
    assert storage.load(page_home, comparison.id).cell(5) == comparison.cell(5)
    for name, why in ("agrees", "already named"), ("", "needs 1 to"), ("a\x00b", "printable"):
        with pytest.raises(Refused, match=why):
            rename_line(page_home, comparison.id, "column", 2, name)


def test_what_is_removed_stays_in_an_earlier_version_and_its_numbers_are_not_used_again(page_home, comparison):
    for cell in 6, 7:
        changes.add_conclusion(
            page_home, comparison.id, Conclusion(id=f"c{cell}", kind="bisect", cell=cell, summary="")
        )
    before = storage.load(page_home, comparison.id)
    remove_line(page_home, comparison.id, "row", 5)
    remove_line(page_home, comparison.id, "column", 3)

    now = storage.load(page_home, comparison.id)
    assert (numbers(now), [found.cell for found in now.conclusions]) == ([1, 2, 4, 6], [6])
    assert [cell.number for cell in matrix_cells(now, [now.cell(4).runner], [EXACT], [])] == [8]
    newer, first = (storage.load(page_home, version.id) for version in versions_of(page_home, now.id))
    assert (first.cells, first.conclusions, numbers(newer)) == (before.cells, before.conclusions, [1, 2, 3, 4, 6])
    with pytest.raises(Refused, match="earlier version"):
        remove_line(page_home, first.id, "row", 5)


def test_what_is_still_needed_is_not_removed(page_home, comparison):
    changes.set_view(page_home, comparison.id, View(reference=1))
    with page_home.database.writing() as connection:
        plan = Plan(kind="reduce", comparison_id=comparison.id, cell=7, budget=1)
        queue.submit(connection, "investigation", plan, background_slot(page_home), comparison_id=comparison.id)
    for number, why in (0, "reference cannot"), (1, "saved reference"), (6, "being investigated"):
        with pytest.raises(Refused, match=why):
            remove_line(page_home, comparison.id, "column", number)
    assert storage.load(page_home, comparison.id).cells == comparison.cells
    with pytest.raises(Refused, match="only row"):
        remove_line(page_home, boxes_comparison(page_home).id, "row", 1)


def test_history_finds_any_case_the_start_of_an_id_and_the_model_of_a_renamed_comparison(page_home, comparison):
    model = comparison.model.replace(
        name="Stra\u00dfen-Mo\u0308bel.onnx", info=comparison.model.info.replace(producer="x" * 5000)
    )
    other = saved(page_home, comparison, name="Überwachung 100%", model=model, created_at=1)
    for search in "überwachung", "ÜBER möbel", "strassen", other.id[:8], "%":
        assert storage.recent(page_home, search=search) == [other.id], search
    assert storage.recent(page_home, search="onnx", offset=1) == [comparison.id]
    assert storage.recent(page_home, search=other.id[2:]) == storage.recent(page_home, search="images") == []
