"""A suite's file is checked whole before anything is built."""

import json
import re

import pytest
import typer.main

from app.cli.main import app
from core.comparisons import storage as comparisons
from core.errors import Refused
from core.store import tables
from core.suites.file import Entry, read_plan
from core.suites.start import start
from tests.paths import CASES
from tests.rigs.scenes import DETECTOR, coco_of_scenes, write_scenes

SIDES = 'baseline = "rtx-1.6"\ncandidate = "rtx-1.7"\n'
FIRST = f'{SIDES}[[models]]\nmodel = "{CASES}/runs/fp16-overflow.onnx"\n[[models]]\nmodel = "{DETECTOR}"\n'


def test_an_entry_takes_every_option_of_compare():
    """The suite names the runners, and its rule needs a reference that is neither of them."""
    params = typer.main.get_command(app).commands["compare"].params
    names = {param.opts[0].lstrip("-").replace("-", "_") for param in params}
    assert names - Entry.model_fields.keys() == {"runner", "reference", "server", "json"}


def test_a_file_from_windows_with_the_command_lines_spellings_is_read(tmp_path):
    text = f'{SIDES}[[models]]\nmodel = "m.onnx"\nflags = "--fp16"\ninput = ["x=x.npy"]\nrequire-gpu = true\n'
    (path := tmp_path / "all.toml").write_text(text.replace("\n", "\r\n"), encoding="utf-8-sig")
    for name in "m.onnx", "x.npy":
        (tmp_path / name).touch()
    plan = read_plan(path)
    fields = plan.entries[0].request_fields(plan.folder)
    assert (plan.name, fields["model"], fields["flags"]) == ("all", tmp_path / "m.onnx", ("--fp16",))
    assert (fields["tensors"], fields["require_gpu"]) == ([("x", tmp_path / "x.npy")], True)


def test_a_name_with_dots_needs_no_quotes(tmp_path):
    text = f'{SIDES}[[models]]\nresult = {{ rtx-1.6 = "a", rtx-1.7 = ["b"] }}\ninput.input.1 = "x.npy"\n'
    (path := tmp_path / "all.toml").write_text(text)
    (entry,) = read_plan(path).entries
    assert (list(entry.result), list(entry.input)) == (["rtx-1.6", "rtx-1.7"], ["input.1"])


def test_patterns_are_expanded_as_on_the_command_line(tmp_path):
    (folder := tmp_path / "run [1]").mkdir()
    files = [folder / "a2.png", folder / "a10.png"]
    for path in files:
        path.touch()
    fields = Entry(pictures="*.png", result={"old": "a*"}).request_fields(folder)
    assert fields["pictures"] == [result.outputs for result in fields["results"]] == files


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FIRST + "max_map_dorp = 0.1", "unknown key, max_map_dorp. Did you mean max_map_drop?"),
        (FIRST + 'baseline = "ort"', "It belongs above the first [[models]] line."),
        (FIRST + "max_slowdown = 0.1", "max_slowdown cannot be 0.1"),
        (FIRST + "max_lost = true", "max_lost cannot be True"),
        (FIRST + "threshold = 7", "threshold cannot be 7"),
        (FIRST + 'pictures = ["absent/"]', "absent does not exist"),
        (FIRST + 'flags = ["--fp61"]', "--fp61"),
        (FIRST + "pictures = [", "is not valid TOML"),
        (FIRST + "[[models]]", "Model 3: It names no model"),
        (SIDES, "needs a [[models]] table"),
        (FIRST.replace("rtx-1.7", "rtx-1.6"), "are both rtx-1.6"),
        (FIRST.replace("rtx-1.7", "rtx-1.6.1"), "are both rtx-1.6"),
        (FIRST.replace("rtx-1.7", "rtx-17"), "rtx-17"),
        (FIRST + 'pictures = "val"\nannotations = "other.json"', "other.json does not list 1 of the 1 picture"),
        (FIRST + "max_map_drop = 0.01", "max_map_drop needs annotations"),
        (FIRST + 'result = { "rtx1.7" = "val" }', "The result rtx1.7 would not count"),
        (FIRST + 'result_log = { "rtx-1.7" = "old.log" }', "The log of rtx-1.7 is from release 10.3.0"),
    ],
)
def test_a_mistake_in_the_last_model_gets_one_message_before_any_build(bench, tmp_path, text, message):
    write_scenes(tmp_path / "val", 1, first=5)
    (tmp_path / "other.json").write_text(json.dumps(coco_of_scenes(1)))
    command = "TensorRT.trtexec [TensorRT v100300] # trtexec --onnx=m.onnx"
    (tmp_path / "old.log").write_text(f"&&&& RUNNING {command}\n&&&& PASSED {command}\n")
    (path := tmp_path / "suite.toml").write_text(text)

    def stored():
        return comparisons.recent(bench.home), {job.id for job in bench.home.database.rows(tables.jobs.select())}

    before = stored()
    with pytest.raises(Refused, match=re.escape(message)):
        start(bench.home, read_plan(path))
    assert stored() == before
