import pytest

from core.errors import Refused
from core.inputs.labels import read_labels
from core.user_files import read_text

NESTED_ALIASES = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60)) + "names: *a60"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n"])
def test_text_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    (tmp_path / "a.txt").write_bytes(f"café{newline}“dog”{newline}".encode(encoding))
    assert read_text(tmp_path / "a.txt", 1000) == "café\n“dog”\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text", ["café", "é\n", "niño\n", "å\nä\nö\n", "25 °C\n5 µm", "x\n" * 100_000 + "Bär\n"], ids=len
)
def test_a_few_accented_letters_are_enough(tmp_path, text, encoding):
    (tmp_path / "a.txt").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "a.txt", 10**6) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["猫", "人;车", "кот\n", "🐱\n🐶\n", "\x1b[0m"])
def test_short_text_in_any_script_is_read(tmp_path, text, encoding):
    (tmp_path / "a.txt").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "a.txt", 1000) == text


def test_utf8_that_is_cut_off_inside_a_character_is_not_garbled(tmp_path):
    (tmp_path / "a.txt").write_bytes("café café".encode()[:-1])
    assert read_text(tmp_path / "a.txt", 1000).startswith("café")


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
        "names:\n\t0: cat\n\t1: hot dog\n",
        "all: &all [cat, hot dog]\nnames: *all\n",
        "['cat', 'hot dog']",
        "[cat, hot dog]",
        "---\n['cat', 'hot dog']",
        "- cat\n- hot dog\n",
        "---\n- cat\n- hot dog\n",
        "---\n0: cat\n1: hot dog\n",
        "classes:\n  - cat\n  - hot dog\n",
        "classes:\n  0: cat\n  1: hot dog\n",
        "labels: [cat, hot dog]",
        "{0: 'cat',\n 1: 'hot dog'}",
        "0,cat\n1,hot dog",
        "id,name\n0.0,cat\n1.0,hot dog",
        "names:\xa0[cat,\xa0hot\xa0dog]",
        '"0","cat"\n"1","hot dog"',
        "id,name\n0,cat\n1,hot dog\n",
        "Class Name;Class ID;Colour\nhot dog;1;red\n;;\ncat;0;blue",
        "My classes,\n\nindex,label\n0,cat\n1,hot dog",
        ",name\n0,cat\n1,hot dog",
        "name\tcolour\ncat\tblue\nhot dog\tred",
        "Nummer;Klasse\n0;cat\n1;hot dog",
        "id name\n0 cat\n1 hot dog",
    ],
)
def test_labels_come_in_many_forms(tmp_path, text):
    (tmp_path / "labels").write_text(text)
    assert read_labels(tmp_path / "labels") == ("cat", "hot dog")


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("names: ['tench, Tinca tinca', 'goldfish']", ("tench, Tinca tinca", "goldfish")),
        ('id,name\n0,"tench, Tinca tinca"\n1,"12"" pipe"', ("tench, Tinca tinca", '12" pipe')),
        ("0,tench, Tinca tinca\n1,goldfish", ("tench, Tinca tinca", "goldfish")),
        ("tench, Tinca tinca\ntag, label\ncock, rooster", ("tench, Tinca tinca", "tag, label", "cock, rooster")),
        (
            "names: [no, on, 1.0, 010, null, 2024-01-01, 'a # b]']",
            ("no", "on", "1.0", "010", "null", "2024-01-01", "a # b]"),
        ),
        ("[PAD]\n,\n[UNK]", ("[PAD]", ",", "[UNK]")),
        ("0: [PAD]\n1: - a", ("[PAD]", "- a")),
        ("-\n+\n---", ("-", "+", "---")),
        ("id\nname\naddress", ("id", "name", "address")),
    ],
)
def test_names_stay_as_they_are_written(tmp_path, text, labels):
    (tmp_path / "labels").write_text(text)
    assert read_labels(tmp_path / "labels") == labels


@pytest.mark.parametrize(
    ("text", "labels"), [("30 km/h\n50 km/h", ("30 km/h", "50 km/h")), ("1 cat\n3 dog", ("0", "cat", "2", "dog"))]
)
def test_a_leading_number_is_an_id_only_if_it_counts_from_the_start(tmp_path, text, labels):
    (tmp_path / "labels").write_text(text)
    assert read_labels(tmp_path / "labels") == labels


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cat\n\ndog", "class 1"),
        (" \n", "no class names"),
        ('{"a": 1}', "by id"),
        ('{"999999": "x"}', "limit"),
        ("id,name\n0,cat\n0,dog", "used once"),
        ("id,name\n0,tench, Tinca tinca", "Quote"),
        ("names: [cat, 'dog]", "not valid YAML.*line 1"),
        pytest.param("names: " + "[" * 5000, "not valid YAML", id="deep"),
        pytest.param(NESTED_ALIASES, "list of class names", id="nested aliases"),
        pytest.param(f"a: &a {'x' * 10_000}\nnames: [{'*a,' * 1000}]", "aliases", id="repeated alias"),
    ],
)
def test_unclear_labels_are_refused(tmp_path, text, cause):
    (tmp_path / "labels").write_text(text)
    with pytest.raises(Refused, match=cause):
        read_labels(tmp_path / "labels")
