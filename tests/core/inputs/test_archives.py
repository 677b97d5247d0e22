import stat
import zipfile

import pytest

from core.errors import Refused
from core.inputs import archives
from core.inputs.archives import unpack


def pack(path, members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_members_keep_their_folders_and_junk_is_left_out(tmp_path):
    members = {"m/": "", "m/a.onnx": "a", "m\\w.data": "w", "__MACOSX/m/._a.onnx": "x", "m/.DS_Store": "x"}
    files = unpack(pack(tmp_path / "a.zip", members), tmp_path / "out")
    assert {file: file.read_text() for file in files} == {
        tmp_path / "out/m/a.onnx": "a",
        tmp_path / "out/m/w.data": "w",
    }


@pytest.mark.parametrize("name", ["../a", "x/../../a", "..\\a", "C:\\a", "{root}/a"])
def test_a_member_that_leaves_its_folder_stops_everything(tmp_path, name):
    archive = pack(tmp_path / "a.zip", {"fine": "x", name.format(root=tmp_path): "x"})
    with pytest.raises(Refused, match="leaves its folder"):
        unpack(archive, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [archive]


def test_links_are_refused(tmp_path):
    link = zipfile.ZipInfo("link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    with pytest.raises(Refused, match="is a link"):
        unpack(pack(tmp_path / "a.zip", {link: "other"}), tmp_path / "out")


def test_limits_apply_before_anything_is_written(tmp_path, monkeypatch):
    archive = pack(tmp_path / "a.zip", {"a": bytes(1 << 20), "b": "x"})
    with pytest.raises(Refused, match="limit of 1 KiB"):
        unpack(archive, tmp_path / "out", limit_bytes=1024)
    with pytest.raises(Refused, match="2 files"):
        unpack(archive, tmp_path / "out", limit_files=1)
    monkeypatch.setattr(archives, "RATIO_FREE_BYTES", 1024)
    with pytest.raises(Refused, match="bomb"):
        unpack(archive, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_unbounded_compression_is_refused(tmp_path):
    with pytest.raises(Refused, match="Deflate"):
        unpack(pack(tmp_path / "a.zip", {"a": "x"}, zipfile.ZIP_BZIP2), tmp_path / "out")


def test_a_cut_zip_is_refused(tmp_path):
    archive = pack(tmp_path / "a.zip", {"a": "x"})
    archive.write_bytes(archive.read_bytes()[:-20])
    with pytest.raises(Refused, match="not a whole"):
        unpack(archive, tmp_path / "out")


def test_names_from_macos_keep_their_accents(tmp_path):
    archive = pack(tmp_path / "a.zip", {"cafXXX": "x"})
    archive.write_bytes(archive.read_bytes().replace(b"XXX", "e\u0301".encode()))
    assert [file.name for file in unpack(archive, tmp_path / "out")] == ["café"]
