"""A team on PostgreSQL and a real S3 server."""

import contextlib
import io
import time

import fsspec
import pytest

from core.cells.named_files import files_in
from core.errors import Refused
from core.home import Home
from core.housekeeping.damage import check_store
from core.housekeeping.tidy import tidy
from core.verdicts.judge import judge
from tests.rigs.homes import Bench, verdicts
from tests.rigs.keeping import flip_a_bit, negating_model
from tests.rigs.postgres import Team

pytestmark = pytest.mark.postgres


def test_a_bucket_belongs_to_one_database(postgres, s3_url, tmp_path, monkeypatch):
    with contextlib.closing(Team(postgres.new_database(), tmp_path, files_url=s3_url)) as team:
        team.start_worker(team.host("rack"))
        team.wait_for_workers()
        made = team.client.compare(negating_model(tmp_path / "m.onnx"), runners=["ort"]).comparison
    home, bucket = team.client.home, fsspec.filesystem("s3", use_listings_cache=False)
    stored = home.files.listing().keys()
    assert stored >= files_in(made)
    monkeypatch.setattr("core.housekeeping.tidy.GRACE_S", -60)

    stranger = Bench(tmp_path / "new", settings=f'database_url = "{postgres.new_database()}"\nfiles_url = "{s3_url}"')
    refused = stranger.run("worker")
    assert refused.returncode == 2 and f"{s3_url} belong to another database" in refused.stderr
    # A store of the first release has no owner.
    bucket.rm_file(f"{s3_url}/owner")
    for other in stranger, Bench(tmp_path / "alone", settings=f'files_url = "{s3_url}"'):
        with pytest.raises(Refused, match="set files_url to an empty place"):
            tidy(other.home)
    assert home.files.listing().keys() == stored

    # The right database adopts it, repairs it from a host's copy, and sweeps what nothing names.
    output = made.reference.batches[0].outputs["y"]
    bucket.pipe_file(f"{s3_url}/{output[:2]}/{output}", flip_a_bit(home.files.path(output).read_bytes()))
    reader = team.host("reader").home
    assert f"{output} is damaged" in check_store(reader)[0].detail
    assert verdicts(judge(reader, made)) == ["unavailable"]
    assert [check.status for check in check_store(Home(team.client.path))] == ["ok"]
    assert verdicts(judge(reader, made)) == ["match"]
    time.sleep(1)  # S3 gives times in whole seconds.
    reader.files.put_stream(io.BytesIO(b"an upload that was never used"))
    assert tidy(reader) > 0 and reader.files.listing().keys() == stored
