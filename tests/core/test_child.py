import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from core.child import LazyModule, in_child, kept_child
from core.errors import NotFound, Refused
from tests.paths import CASES, ROOT


def call(function, *arguments, **limits):
    return in_child(function, doing="Reading it", **limits)(*arguments)


def test_result_comes_from_another_process():
    assert call(os.getppid) == os.getpid()


def test_printing_does_not_disturb_the_result():
    assert call(os.write, 1, b"noise") == 5


def test_refusal_keeps_its_type_and_message():
    with pytest.raises(NotFound, match=r"^no such cell$"):
        call(exec, "from core.errors import NotFound; raise NotFound('no such cell')")


@pytest.mark.parametrize(
    ("arguments", "limits", "message"),
    [
        ((os.abort,), {}, r"Reading it crashed \(SIGABRT\)"),
        ((time.sleep, 60), {"timeout_s": 0.5}, "Reading it took longer than the limit of 0.5 s"),
        ((bytearray, 2**30), {"memory_mb": 200}, "Reading it needs more memory than the limit of 200 MB"),
        ((int, "x"), {}, "Reading it failed: ValueError: invalid literal"),
        ((os._exit, 0), {}, "Reading it failed: exit status 0"),
    ],
)
def test_every_failure_becomes_one_message(arguments, limits, message):
    with pytest.raises(Refused, match=message):
        call(*arguments, **limits)


def test_modules_in_the_current_folder_are_not_imported(tmp_path, monkeypatch):
    (tmp_path / "colorsys.py").write_text("raise SystemExit(7)")
    monkeypatch.chdir(tmp_path)
    assert call(LazyModule("colorsys").rgb_to_hsv, 0, 0, 0) == (0, 0, 0)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a child with its parent")
def test_child_ends_with_its_parent(tmp_path):
    note = tmp_path / "pid"
    work = f"import os, pathlib, time; pathlib.Path({str(note)!r}).write_text(str(os.getpid())); time.sleep(60)"
    code = f"from core.child import in_child; in_child(exec, doing='Waiting')({work!r})"
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT) as parent:
        try:
            assert eventually(lambda: note.exists() and note.read_text())
        finally:
            parent.kill()
    assert eventually(lambda: has_ended(note.read_text()))


def test_the_caller_never_imports_onnx():
    code = f"""
import pathlib, sys
from core.models import inspect, operations
model = pathlib.Path({str(CASES / "runs/fp16-overflow.onnx")!r})
assert inspect.inspect_model(model).node_count == len(operations.outline(model))
print([name for name in sys.modules if name.startswith(("onnx", "numpy"))])
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).strip() == "[]"


def has_ended(pid):
    try:
        return "zombie" in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return True


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def test_a_kept_child_answers_many_calls_and_is_replaced_after_a_crash():
    with kept_child("json"):
        first = in_child(os.getpid, doing="Asking")()
        assert in_child(os.getpid, doing="Asking")() == first != os.getpid()
        with pytest.raises(Refused, match="Asking crashed"):
            in_child(os.abort, doing="Asking")()
        second = in_child(os.getpid, doing="Asking")()
    assert second != first
    with pytest.raises(ProcessLookupError):
        os.kill(second, 0)
