import io
import tarfile

from runners.archive import CHUNK_BYTES, pack, unpack_result


def test_a_folder_survives_the_round_trip_in_bounded_chunks(tmp_path):
    files = {"empty": b"", "é" * 120: b"long name", "deep/er/large": bytes(range(251)) * 10_000}
    for name, contents in files.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(contents)
    chunks = list(pack(tmp_path / "in", "result", 1))
    unpack_result(chunks, tmp_path)
    assert max(map(len, chunks)) <= CHUNK_BYTES
    assert {name: (tmp_path / "result" / name).read_bytes() for name in files} == files


def test_only_plain_files_under_the_result_folder_are_unpacked(tmp_path):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        link = tarfile.TarInfo("result/link")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        archive.addfile(link)
        for name in ("result/../../up", str(tmp_path / "absolute"), "model.onnx", "result/link/kept"):
            member = tarfile.TarInfo(name)
            member.mode = 0o4777
            archive.addfile(member)
    unpack_result([data.getvalue()], tmp_path / "job")
    [file] = [path for path in tmp_path.rglob("*") if not path.is_dir()]
    assert file == tmp_path / "job/result/link/kept"
    assert not file.stat().st_mode & 0o4111
