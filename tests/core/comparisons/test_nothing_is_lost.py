"""Results are only ever added, and damage to them is noticed and repaired."""

import contextlib
import itertools
import random

import numpy as np
import pytest

from core.cells.named_files import files_in
from core.comparisons import changes, storage
from core.comparisons.earlier import has_findings, versions_of
from core.errors import NotFound, Refused
from core.exports.export import FORMATS, export
from core.exports.importing import import_bundle
from core.housekeeping.damage import check_store
from core.housekeeping.deletion import delete_comparisons
from core.housekeeping.tidy import tidy
from core.records import Conclusion, ModelFiles
from core.verdicts.judge import judge
from tests.rigs.homes import Bench, verdicts
from tests.rigs.investigations import FAULTY, investigate, open_faulty_bench
from tests.rigs.keeping import age_files, constant_result, negating_model, noise_picture, overwrite, stored_path

pytestmark = pytest.mark.xdist_group("nothing-is-lost")
serial = itertools.count()


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    with contextlib.closing(open_faulty_bench(tmp_path_factory.mktemp("kept"))) as bench, bench.active():
        yield bench


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return negating_model(tmp_path_factory.mktemp("model") / "negating.onnx")


@pytest.fixture(scope="module")
def first(faulty, model):
    """Tests that change it work on a twin, which shares its jobs."""
    return faulty.compare(model, pictures=[noise_picture(model.parent, 0)], runners=[FAULTY]).comparison


def twin_of(bench, comparison, **request):
    request = {"runners": [FAULTY], "earlier_inputs": comparison.inputs} | request
    return bench.compare(comparison.model, **request).comparison


def bundle_of(home, comparison, folder):
    export(home, comparison, "bundle", folder / "bundle.zip", with_model=True, with_pictures=True)
    return folder / "bundle.zip"


@contextlib.contextmanager
def without_the_runner(bench):
    """Yield the same home, whose runner has been uninstalled."""
    elsewhere = Bench(bench.path, bench.path / "no-runners")
    with elsewhere.active():
        yield elsewhere.home


@pytest.mark.parametrize("imported", [False, True])
def test_a_cell_that_cannot_run_here_keeps_its_result_and_log(faulty, first, tmp_path, imported):
    before = import_bundle(faulty.home, bundle_of(faulty.home, first, tmp_path)) if imported else twin_of(faulty, first)
    with without_the_runner(faulty) as home:
        with pytest.raises(Refused, match=r"stay as they are.*not installed"):
            changes.plan_again(home, before.id, [1])
        after = changes.add_pictures(home, before.id, [noise_picture(tmp_path, 1)])

    judged = faulty.finish(after)
    assert (judged.comparison.matrix, verdicts(judged)) == (before.matrix, ["wrong"])
    assert len(judged.comparison.reference.batches) == 2


def test_replaced_results_are_shown_until_a_person_deletes_them(faulty, first, tmp_path):
    before = twin_of(faulty, first)
    faulty.finish(changes.add_pictures(faulty.home, before.id, [noise_picture(tmp_path, 1)]))
    delete_comparisons(faulty.home, [twin_of(faulty, first).id])

    (version,) = versions_of(faulty.home, before.id)
    assert f"trtdiff show {version.id}" in faulty.run("show", before.id).stdout
    kept = storage.load(faulty.home, version.id)
    assert (kept.cells, kept.inputs) == (before.cells, before.inputs)
    assert version.id not in storage.recent(faulty.home)
    with pytest.raises(Refused, match="earlier version"):
        changes.extend(faulty.home, version.id, runners=["ort"])
    delete_comparisons(faulty.home, [before.id])
    with pytest.raises(NotFound):
        storage.load(faulty.home, version.id)


def test_a_later_conclusion_leaves_the_earlier_one_and_its_model(faulty, first, tmp_path):
    home, comparison = faulty.home, twin_of(faulty, first)
    models = [ModelFiles(file=home.files.put(negating_model(tmp_path / "reduced.onnx", size))) for size in (1, 2)]
    for number, model in enumerate([*models, None]):
        found = Conclusion(id=str(number), kind="reduce", cell=1, summary=f"Search {number}.", model=model)
        changes.add_conclusion(home, comparison.id, found)
    changes.add_conclusion(home, comparison.id, found)
    age_files(home)
    tidy(home)

    shown = faulty.json("show", comparison.id)["conclusions"]
    assert [found["summary"] for found in shown] == ["Search 2.", "Search 1.", "Search 0."]
    sent = import_bundle(home, bundle_of(home, storage.load(home, comparison.id), tmp_path))
    assert [found.model for found in sent.conclusions] == [*models, None]


def findings_in(home, comparison_id):
    """Each finished result and conclusion that can be reached from a comparison. All their files must be whole."""
    found = set()
    for one in comparison_id, *(version.id for version in versions_of(home, comparison_id)):
        comparison = storage.load(home, one)
        assert all(map(home.files.is_whole, files_in(comparison)))
        judged = judge(home, comparison)
        cells = filter(has_findings, comparison.cells)
        found |= {(cell.number, cell.result.model_dump_json(), judged.of(cell).verdict) for cell in cells}
        found |= {conclusion.model_dump_json() for conclusion in comparison.conclusions}
    return found


@pytest.mark.parametrize("seed", [1])
def test_no_sequence_of_changes_makes_a_finished_result_unreadable(faulty, first, tmp_path, seed):
    rng, home = random.Random(seed), faulty.home
    start = twin_of(faulty, first, results=[constant_result(tmp_path, "board")])
    known = {start.id: findings_in(home, start.id)}

    def tidy_all(_home, _comparison):
        age_files(home)
        tidy(home)

    def search(_home, comparison):
        investigate(faulty, judge(home, comparison), "workaround", budget=1)

    def import_it(_home, comparison):
        known[import_bundle(home, bundle_of(home, comparison, tmp_path)).id] = set()

    def retry(home, comparison):
        numbers = [cell.number for cell in comparison.cells if cell.role != "imported"]
        changes.plan_again(home, comparison.id, numbers, rebuild=rng.random() < 0.5)

    def add_picture(home, comparison):
        changes.add_pictures(home, comparison.id, [noise_picture(tmp_path, rng.randint(1, 2))])

    def add_result(home, comparison):
        changes.add_results(home, comparison.id, [constant_result(tmp_path, f"r{next(serial)}", rng.random())])

    def add_runner(home, comparison):
        changes.extend(home, comparison.id, runners=["ort"])

    steps = [search, *[tidy_all, import_it, retry, add_picture, add_result, add_runner] * 2]
    for step in rng.sample(steps, len(steps)):
        chosen = storage.load(home, rng.choice(list(known)))
        where = without_the_runner(faulty) if rng.random() < 0.5 else contextlib.nullcontext(home)
        with where as there, contextlib.suppress(Refused):
            step(there, chosen)
        faulty.finish(chosen)
        for comparison_id, before in known.items():
            known[comparison_id] = findings_in(home, comparison_id)
            assert before <= known[comparison_id], step.__name__
    assert any(versions_of(home, one) for one in known) and any(storage.load(home, one).conclusions for one in known)


def zero(path):
    """A .npy file keeps its header."""
    overwrite(path, lambda contents: contents[: 128 * contents.startswith(b"\x93NUMPY")].ljust(len(contents), b"\0"))


HARMS = {"zeroed": zero, "missing": lambda path: path.unlink(), "cut": lambda path: overwrite(path, lambda c: c[:99])}


@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_reference_is_never_judged_by_and_is_made_again(faulty, first, tmp_path, harm):
    home, comparison = faulty.home, twin_of(faulty, first)
    sha = comparison.reference.batches[0].outputs["y"]
    HARMS[harm](stored_path(home, sha))

    zeros = constant_result(tmp_path, "zeros", list(HARMS).index(harm) * 1e-30)
    added = changes.add_results(home, comparison.id, [zeros])
    judged = judge(home, added.replace(view=added.view.replace(threshold=next(serial) / 1000)))
    assert (verdicts(judged), judged.exit_code) == (["inconclusive"] * 2, 3)
    assert [cell.role for cell in judged.retriable] == ["reference"]
    assert judge(home, first).of(first.reference).verdict == "unavailable", "Other comparisons learn of it."

    if harm == "missing":
        faulty.finish(changes.plan_again(home, comparison.id, [comparison.reference.number]))
    else:
        assert verdicts(judge(home, twin_of(faulty, first, results=[constant_result(tmp_path, "z")]))) == ["wrong"] * 2
    assert verdicts(judge(home, storage.load(home, comparison.id))) == ["wrong"] * 2
    assert not home.files.suspects()


def test_doctor_lists_damage_and_the_right_bytes_repair_it(faulty, first, model):
    home, picture = faulty.home, first.inputs.pictures[0].file
    zero(stored_path(home, first.model.files.file))
    stored_path(home, picture).unlink()

    details = " ".join(check.detail for check in check_store(home) if check.status == "fail")
    assert f"{first.model.files.file} is damaged: the model in" in details
    assert f"{picture} is missing: an input in" in details and first.id in details
    assert (
        "is damaged"
        in (judged := judge(home, twin_of(faulty, first, rebuild=True))).of(judged.comparison.matrix[0]).reason
    )

    assert verdicts(faulty.compare(model, pictures=[model.parent / "0.png"], runners=[FAULTY])) == ["wrong"]
    assert [check.status for check in check_store(home)] == ["ok"]


def test_a_damaged_engine_or_converted_graph_is_made_again(bench, tmp_path):
    model = negating_model(tmp_path / "m.onnx", size=13)
    cell = bench.compare(model, runners=["rtx-1.6"], flag_sets=["--fp16 --skipInference"]).comparison.matrix[0]
    zero(stored_path(bench.home, cell.result.converted.file))

    assert verdicts(bench.compare(model, runners=["rtx-1.5"], flag_sets=[cell.flags])) == ["built"]
    assert bench.home.files.is_whole(cell.result.converted.file)


def test_only_an_export_is_replaced_without_asking(faulty, first, model, tmp_path):
    keep, out = tmp_path / "keep.onnx", tmp_path / "out"
    keep.write_bytes(model.read_bytes())
    np.savez(tmp_path / "tensors.npz", x=np.ones(1))
    (tmp_path / "notes.md").write_text("# Notes\n\n## Description\n\nMy own words.\n")
    for format in *FORMATS, "csv":
        export(faulty.home, first, format, out, with_model=False, with_pictures=False)
    for other in keep, tmp_path / "tensors.npz", tmp_path / "notes.md":
        with pytest.raises(Refused, match="not an export"):
            export(faulty.home, first, "csv", other, with_model=False, with_pictures=False)

    for command in ("export", first.id), ("investigate", "reduce", first.id, "--yes"):
        refused = faulty.run(*command, "-o", keep)
        assert refused.returncode == 2 and "keep.onnx exists" in refused.stderr
    assert keep.read_bytes() == model.read_bytes()
    assert faulty.run("export", first.id, "--format=csv", "-o", keep, "--yes").returncode == 0
    assert keep.read_bytes() == out.read_bytes()
