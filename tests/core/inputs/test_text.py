import pytest

from core.errors import Refused
from core.inputs.text import read_labels, read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n"])
def test_text_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    (tmp_path / "a.txt").write_bytes(f"café{newline}“dog”{newline}".encode(encoding))
    assert read_text(tmp_path / "a.txt", 1000) == "café\n“dog”\n"


def test_one_stray_byte_does_not_garble_utf8(tmp_path):
    (tmp_path / "a.log").write_bytes("café ".encode() + b"\xff")
    assert read_text(tmp_path / "a.log", 1000).startswith("café")


@pytest.mark.parametrize(("content", "cause"), [(b"x" * 101, "limit"), (b"", "empty"), (b"\1\0\0\2" * 9, "binary")])
def test_unusable_text_is_refused(tmp_path, content, cause):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(Refused, match=cause):
        read_text(tmp_path / "a.txt", 100)


@pytest.mark.parametrize(
    "text",
    [
        "cat\nhot dog\n",
        "\n  cat \nhot dog\n\n\n",
        "cat;hot dog;",
        "0: cat\n\n1: 'hot dog'",
        "0 cat\n1 hot dog",
        "# my classes\ncat\nhot dog",
        '["cat", "hot dog"]',
        '```json\n["cat", "hot dog"]\n```',
        '{"id2label": {"1": "hot dog", "0": "cat"}}',
        "path: data\nnames:\n  0: cat  # small\n  1: hot dog\nnc: 2\n",
        "names:\n- cat\n- hot dog\n",
        "nc: 2\nnames: ['cat',\n  'hot dog']\n",
    ],
)
def test_labels_come_in_many_forms(tmp_path, text):
    (tmp_path / "labels").write_text(text)
    assert read_labels(tmp_path / "labels") == ("cat", "hot dog")


@pytest.mark.parametrize(
    ("text", "labels"), [("30 km/h\n50 km/h", ("30 km/h", "50 km/h")), ("1 cat\n3 dog", ("0", "cat", "2", "dog"))]
)
def test_a_leading_number_is_an_id_only_if_it_counts_from_the_start(tmp_path, text, labels):
    (tmp_path / "labels").write_text(text)
    assert read_labels(tmp_path / "labels") == labels


@pytest.mark.parametrize(
    ("text", "cause"),
    [("cat\n\ndog", "class 1"), (" \n", "no class names"), ('{"a": 1}', "by id"), ('{"999999": "x"}', "limit")],
)
def test_unclear_labels_are_refused(tmp_path, text, cause):
    (tmp_path / "labels").write_text(text)
    with pytest.raises(Refused, match=cause):
        read_labels(tmp_path / "labels")
