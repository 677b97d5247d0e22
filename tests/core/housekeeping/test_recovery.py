"""A lost database, a damaged backup and a full disk. The results are those that the first release stored."""

import errno
import io
import json
import os
import shutil
import tarfile

import numpy as np
import pytest

from core.cells.named_files import files_in
from core.comparisons import storage
from core.comparisons.samples import picture_samples, store_pictures
from core.comparisons.space import space_for
from core.errors import Refused
from core.exports.importing import import_bundle
from core.home import Home, leaves_no_orphans
from core.housekeeping.backup import back_up
from core.housekeeping.damage import check_store
from core.housekeeping.deletion import delete_comparisons
from core.housekeeping.restore import restore
from core.housekeeping.tidy import tidy
from core.inputs.recipes import Recipe
from core.models.info import ModelInfo, TensorInfo
from core.records import Hash, Result
from core.store import tables
from core.verdicts.judge import judge
from tests.paths import ROOT
from tests.rigs.homes import Bench, verdicts
from tests.rigs.keeping import age_files, fill, flip_a_bit, noise_picture, overwrite, stored_path

FORMAT_1 = ROOT / "tests/formats/1"
BUILT = json.loads((FORMAT_1 / "expected.json").read_text())["built"]
YOLO = ModelInfo(
    inputs=(TensorInfo(name="images", dtype="float32", shape=(1, 3, 640, 640)),),
    outputs=(TensorInfo(name="output0", dtype="float32", shape=(1, 84, 8400)),),
)


@pytest.fixture
def old(tmp_path):
    """The folder of a home that only the first release has opened."""
    with tarfile.open(FORMAT_1 / "home.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "home"


def names_in(folder):
    return {path.name for path in folder.glob("files/??/*")}


def move_database(source, target):
    target.mkdir(exist_ok=True)
    for path in source.glob("trtdiff.sqlite*"):
        path.replace(target / path.name)


@pytest.mark.parametrize("upgraded", [False, True])
def test_files_are_refused_without_their_database_and_work_again_with_it(old, tmp_path, upgraded):
    if upgraded:
        tidy(home := Home(old))
        home.database.pool.dispose()
    before = names_in(old)
    move_database(old, tmp_path / "aside")

    refused = Bench(old).run("compare", ROOT / "tests/cases/runs/fp16-overflow.onnx", "--runner=ort")
    assert refused.returncode == 2 and "trtdiff.sqlite is missing" in refused.stderr and "Put it back" in refused.stderr
    assert not list(old.glob("trtdiff.sqlite*"))
    Home(tmp_path / "other").database.pool.dispose()
    move_database(tmp_path / "other", old)
    with pytest.raises(Refused, match="belong to another database"):
        tidy(home := Home(old))
    assert "another database" in check_store(home)[0].detail
    home.database.pool.dispose()

    move_database(tmp_path / "aside", old)
    assert names_in(old) == before and check_store(Home(old))[0].status == "ok"


def test_an_old_database_that_adopts_a_store_sweeps_only_what_came_later(old):
    (old / "files/ab").mkdir(exist_ok=True)
    (theirs := old / "files/ab" / ("ab" * 32)).write_text("A file of another database.")
    os.utime(theirs, (1, 1))

    tidy(home := Home(old))

    assert theirs.exists() and home.files.owner()
    assert delete_comparisons(home, storage.recent(home)) > 0 and theirs.exists()


def test_a_process_that_outlives_its_database_removes_nothing(tmp_path):
    home = Home(tmp_path)
    sha = home.files.put_stream(io.BytesIO(b"a result"))
    age_files(home)
    home.database.write(tables.identity.update().values(id="another"))

    with pytest.raises(Refused, match="another database"):
        tidy(home)
    assert home.files.has(sha)


def test_a_new_field_that_names_a_file_is_kept_and_backed_up(tmp_path):
    class Later(Result):
        caches: dict[str, tuple[Hash | None, ...]] = {}

    home = Home(tmp_path / "home")
    result = Later(caches={"int8": (sha := home.files.put_stream(io.BytesIO(b"scales")), None)}, build_key="1" * 64)
    home.database.put(
        tables.shares, token_hash="t", comparison_id="c", created_at=0, revoked=False, record=result.model_dump_json()
    )
    age_files(home)
    tidy(home)
    back_up(home, tmp_path / "backup.tar")
    restore(new := Home(tmp_path / "new"), tmp_path / "backup.tar")

    assert files_in(result) == {sha} and new.files.is_whole(sha)


def test_a_backup_lists_a_damaged_log_and_all_else_is_restored(old, tmp_path):
    home, new = Home(old), Bench(tmp_path / "new")
    log = storage.load(home, BUILT).matrix[0].result.log
    overwrite(stored_path(home, log), flip_a_bit)

    for done in Bench(old).run("backup", tmp_path / "b.tar"), new.run("restore", tmp_path / "b.tar"):
        assert done.returncode == 1 and log in done.stderr and f"in comparison {BUILT}" in done.stderr
    for comparison in (storage.load(home, one) for one in storage.recent(home)):
        assert storage.load(new.home, comparison.id) == comparison
        assert all(map(new.home.files.is_whole, files_in(comparison) - {log}))


def test_restoring_a_damaged_backup_brings_back_all_that_is_whole(old, tmp_path):
    made = back_up(home := Home(old), path := tmp_path / "backup.tar")
    whole, count = path.read_bytes(), len(storage.recent(home))
    with tarfile.open(path) as archive:
        log = archive.getmember(f"files/{storage.load(home, BUILT).matrix[0].result.log}")
        cells, jobs = (archive.getmember(f"{name}.jsonl").offset_data for name in ("cells", "jobs"))
    crash = whole.rindex(b"SIGSEGV", jobs, whole.index(b'"kind": "investigation"', jobs))
    assert not made.losses

    for number, (damaged, comparisons, files, loss) in enumerate([
        (flip_a_bit(whole, log.offset_data + 9), count, made.files - 1, "is damaged: the result of rtx-1.6"),
        (flip_a_bit(whole, log.offset + 9), count, made.files - 1, "is missing: the result of rtx-1.6"),
        (whole[: log.offset_data + 9], count, None, "is missing"),
        (flip_a_bit(whole, cells + 99), count - 1, made.files, "is left out"),
        (flip_a_bit(whole, crash), count, made.files, "1 row of jobs cannot be read"),
    ]):  # fmt: skip
        path.write_bytes(damaged)
        copied = restore(new := Home(tmp_path / str(number)), path)
        assert len(storage.recent(new)) == comparisons and files in (None, copied.files)
        assert loss in " ".join(copied.losses)
    assert verdicts(judge(new, storage.load(new, BUILT))) == ["built", "unavailable"]

    empty = Home(tmp_path / "empty")
    for damaged, message in [
        (b"", "not a complete"),
        (b"not a tar" * 200, "not a complete"),
        (whole[: cells + 99], "none of its comparisons"),
        (whole.replace(b"trtdiff-backup", b"another-format", 1), "not a trtdiff backup"),
        (whole.replace(b'"revision": "0', b'"revision": "9', 1), "newer trtdiff"),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(Refused, match=message):
            restore(empty, path)
        assert not storage.recent(empty) and not empty.files.listing()


def test_on_a_full_disk_a_backup_and_a_deletion_still_work(small_disk, tmp_path):
    bench = Bench(small_disk / "home")
    comparison = import_bundle(bench.home, FORMAT_1 / "bundle.zip")
    bench.home.database.pool.dispose()

    for command in ("backup", tmp_path / "backup.tar"), ("delete", comparison.id, "--yes"):
        fill(small_disk / "ballast")
        assert (done := bench.run(*command)).returncode == 0, done.stderr

    assert not storage.recent(bench.home) and not names_in(bench.path)
    assert restore(Home(tmp_path / "new"), tmp_path / "backup.tar").comparisons == 1


def test_work_that_fills_the_disk_names_the_cause_and_leaves_no_orphans(small_disk):
    home = Home(small_disk / "home")
    earlier = home.files.put_array(np.zeros(9))

    @leaves_no_orphans
    def store_too_much(home):
        for number in range(9):
            home.files.put_array(np.zeros(9))
            home.files.put_array(np.full(1 << 20, number, np.float64))

    with pytest.raises(OSError) as full:
        store_too_much(home)
    assert full.value.errno == errno.ENOSPC
    assert {path.name for path in home.files.folder.rglob("*") if path.is_file()} == {earlier, "owner"}


def test_the_space_that_pictures_need_is_said_and_checked_before_the_start(small_disk, tmp_path, caplog):
    home, recipe = Home(small_disk / "home"), Recipe(width=640, height=640)
    pictures = store_pictures(home, [noise_picture(tmp_path, seed) for seed in range(18)])
    assert (
        "100 pictures will need at least 405 MB on disk (4.05 MB each)" in space_for(home, YOLO, recipe, 100).sentence
    )

    with pytest.raises(Refused, match=r"No space left.*18 pictures will need at least 73 MB"):
        picture_samples(home, YOLO, recipe, pictures, {})
    assert len(home.files.listing()) == len(pictures)
    picture_samples(home, YOLO, recipe, pictures[:3], {})
    assert "3 pictures will need" in caplog.text
    with (small_disk / "ballast").open("wb") as ballast:
        os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(small_disk).free - 6_000_000)
    assert len(picture_samples(home, YOLO, recipe, pictures[:3], {})) == 3, "They are stored already."
