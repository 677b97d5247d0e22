import io
import time

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from core.errors import Refused
from core.store.database import Database
from core.store.files import Damaged, Files, hash_file
from core.store.tables import memos, metadata
from tests.rigs.keeping import flip_a_bit, overwrite


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def database(request, tmp_path):
    is_sqlite = request.param == "sqlite"
    url = f"sqlite:///{tmp_path}/db" if is_sqlite else request.getfixturevalue("postgres").new_database()
    return Database(url, tmp_path)


def test_the_migrations_make_the_tables_that_the_code_uses(database):
    with database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_newer_schema_is_refused(database, tmp_path):
    database.write(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(Refused, match="newer trtdiff"):
        Database(database.url.render_as_string(False), tmp_path)


def test_a_snapshot_neither_sees_nor_stops_a_writer(database):
    with database.snapshot() as snapshot:
        assert snapshot.execute(memos.select()).all() == []
        database.put(memos, key="k", value="v")
        assert snapshot.execute(memos.select()).all() == []
    assert len(database.rows(memos.select())) == 1


def test_the_files_lock_has_one_holder(database):
    with database.files_lock(wait=True) as first, database.files_lock(wait=False) as second:
        assert (first, second) == (True, False)
    with database.files_lock(wait=False) as later:
        assert later


@pytest.mark.parametrize("url", ["no address", "mysql://u:secret@h/d", "postgresql://u:secret@/d?host=/nowhere"])
def test_a_bad_database_is_refused_without_its_password(url, tmp_path):
    with pytest.raises(Refused) as refusal:
        Database(url, tmp_path)
    assert "secret" not in str(refusal.value)


@pytest.fixture
def hosts(tmp_path):
    for name in "one", "other", "shared":
        (tmp_path / name).mkdir()
    return [Files(tmp_path / name, str(tmp_path / "shared")) for name in ("one", "other")]


def test_hosts_read_each_others_files_and_notice_damage(hosts, tmp_path):
    one, other = hosts
    good, bad = (one.put_stream(io.BytesIO(contents)) for contents in (b"good", b"bad"))
    (tmp_path / "shared" / bad[:2] / bad).write_bytes(b"b")

    assert other.path(good).read_bytes() == b"good"
    with pytest.raises(Damaged, match="damaged"):
        other.path(bad)
    one.put_stream(io.BytesIO(b"bad"))
    assert other.path(bad).read_bytes() == b"bad"
    overwrite(other.path(good), flip_a_bit)
    assert other.path(good).read_bytes() == b"good"


def test_a_file_is_hashed_once_until_it_changes(tmp_path, monkeypatch):
    storing, files, hashed = Files(tmp_path), Files(tmp_path), []
    sha = storing.put_stream(io.BytesIO(b"contents"))
    monkeypatch.setattr("core.store.files.hash_file", lambda path: hashed.append(path) or hash_file(path))

    assert storing.is_whole(sha) and not hashed
    assert [files.is_whole(sha) for _ in range(3)] == [True] * 3 and len(hashed) == 1
    overwrite(files.path(sha), lambda contents: contents[:-1])
    assert not files.is_whole(sha) and not storing.is_whole(sha)


def test_a_file_that_another_host_has_stored_again_is_not_removed(hosts):
    one, other = hosts
    sha = one.put_stream(io.BytesIO(b"wanted twice"))
    listed_at = one.listing()[sha].used_at
    time.sleep(0.02)  # The file system's clock is coarse.
    other.put_stream(io.BytesIO(b"wanted twice"))

    assert not one.remove(sha, unused_since=listed_at)
    assert one.remove(sha, unused_since=time.time())
    assert not one.has(sha) and one.shared.listing() == {}


@pytest.mark.parametrize("url", ["/not/mounted", "relative", "nonsense://bucket"])
def test_a_place_that_cannot_be_shared_is_refused(url, tmp_path):
    with pytest.raises(Refused, match="files_url must be"):
        Files(tmp_path, url)
