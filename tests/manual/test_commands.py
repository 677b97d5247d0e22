"""The manual's commands, run. Cases stand in for the reader's files, and TensorRT-RTX for TensorRT."""

import contextlib
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.paths import CASES, ROOT
from tests.rigs.browser import Server
from tests.rigs.homes import verdicts
from tests.rigs.manual import BLOCK, all_commands, commands_in
from tests.rigs.models import T, node, save, value
from tests.rigs.scenes import DETECTOR, write_scenes

RUNNERS = {"trt-10.8": "rtx-1.5", "trt-10.14": "rtx-1.6", "trt-11.1": "rtx-1.6", "trt-11.4": "rtx-1.7"}
DETECTIONS = CASES / "detections"
VERDICT_ROW = re.compile(r"^(\S.*?)  +[◆○✗✓≈?!] (\w+)", re.MULTILINE)


def commands_of(page, *verbs):
    found = [[RUNNERS.get(word, word) for word in words] for words in all_commands(ROOT / page) if words[0] in verbs]
    assert found
    return found


def filled(words, placeholder, text):
    return [text if word.startswith(placeholder) else word for word in words]


def cell_verdicts(answer):
    return {cell["verdict"] for cell in answer["cells"]}


def test_the_first_triage_and_the_export_and_share_commands_run_as_written(new_bench, tmp_path):
    bench, comparison_id = new_bench(DOCKER_HOST="unix:///nonexistent"), None
    for folder in "core", "tests":
        (tmp_path / folder).symlink_to(ROOT / folder)

    def run(words):
        done = bench.run(*filled(words, "ID", comparison_id), cwd=tmp_path)
        judges = words[0] in ("compare", "show", "extend", "script", "import", "ranges")
        assert done.returncode in ((0, 1) if judges else (0,)), (words, done.stdout, done.stderr)
        if "-o" in words and (out := words[words.index("-o") + 1]) != "-":
            assert (tmp_path / out).stat().st_size
        return done.stdout

    for language, block, promise in BLOCK.findall((ROOT / "docs/triage.md").read_text()):
        for words in commands_in(block) if language == "sh" else ():
            printed = run(words)
            if words[0] in ("compare", "script"):
                comparison_id = re.search(r"Comparison (\w+)\.", printed)[1]
        assert promise in printed
    for words in all_commands(ROOT / "docs/exports.md", ROOT / "docs/sharing.md"):
        if words[0] != "serve":
            run(filled(words, "jetson", "rtx-1.7"))


def test_the_readme_shows_the_verdicts_that_its_first_comparison_prints(bench):
    shown = BLOCK.search((ROOT / "README.md").read_text())[2]
    done = bench.run(*commands_in(shown)[-1], cwd=ROOT)
    assert done.returncode == 1, done.stderr
    assert len(VERDICT_ROW.findall(shown)) == 3
    assert VERDICT_ROW.findall(done.stdout) == VERDICT_ROW.findall(shown)
    heading, finding = done.stdout.splitlines()[:2]
    assert f"{heading}\n{finding}" in shown


@pytest.mark.parametrize("page", ["README.md", "docs/glossary.md", "docs/flags.md", "docs/layouts.md", "docs/api.md"])
def test_comparisons_of_a_detector_build(bench, tmp_path, page):
    shutil.copy(DETECTOR, tmp_path / "model.onnx")
    shutil.copy(write_scenes(tmp_path / "pictures", 2)[0], tmp_path / "frame.jpg")
    commands = [words for words in commands_of(page, "compare") if words[1] == "model.onnx"]
    assert commands
    for words in commands:
        with contextlib.ExitStack() as stack:
            if "--server" in words:
                words = filled(words, "https://", stack.enter_context(contextlib.closing(Server(bench))).url)
            assert cell_verdicts(bench.json(*words, cwd=tmp_path, exit=0)) == {"built"}


def test_exact_tensors_and_imported_results_are_read(bench, tmp_path):
    (tensors,) = [words for words in commands_of("docs/inputs.md", "compare") if words[1] == "model.onnx"]
    _for_a_bundle, raw, pictures, _with_nvinfer = commands_of("docs/devices.md", "compare")
    model = tmp_path / "model.onnx"

    shutil.copytree(CASES / "runs", tmp_path, dirs_exist_ok=True)
    shutil.copy(tmp_path / "gridsample-opset18.onnx", model)
    assert cell_verdicts(bench.json(*tensors, cwd=tmp_path, exit=0)) == {"built"}

    save(model, [node("Neg", ["x"], ["y"])], [value("x", T.FLOAT, [3])], [value("y", T.FLOAT, [3])])
    np.float32([1, 2, 3]).tofile(tmp_path / "x.bin")
    (tmp_path / "orin.json").write_text('[{"name": "y", "dimensions": "3", "values": [-1, -2, -3]}]')
    (tmp_path / "orin.log").write_text("&&&& PASSED TensorRT.trtexec [TensorRT v100300] # trtexec --onnx=model.onnx\n")
    assert cell_verdicts(bench.json(*raw, cwd=tmp_path, exit=0)) == {"match"}

    shutil.copy(DETECTIONS / "fused.onnx", model)
    for name, result in ("a", "reordered"), ("b", "one-lost"):
        with Image.open(DETECTIONS / "frame.png") as picture:
            picture.convert("RGB").save(tmp_path / f"{name}.jpg")
        shutil.copy(DETECTIONS / f"{result}.json", tmp_path / f"{name}.json")
    assert cell_verdicts(bench.json(*pictures, cwd=tmp_path, exit=1)) == {"wrong"}


def test_pairs_clips_and_samples_are_read(bench, tmp_path):
    for folder in "left", "right", "frames":
        write_scenes(tmp_path / folder, 2)
    (tmp_path / "sentences").mkdir()
    for length in 3, 5:
        np.savez(tmp_path / f"sentences/{length}.npz", x=np.ones((1, length), np.float32))
    for name, operator, inputs, shape in (
        ("stereo", "Add", ["left", "right"], [1, 3, 32, 32]),
        ("action", "Neg", ["x"], [1, 2, 3, 32, 32]),
        ("encoder", "Neg", ["x"], [1, "length"]),
    ):
        declared = [value(one, T.FLOAT, shape) for one in inputs]
        save(tmp_path / f"{name}.onnx", [node(operator, inputs, ["y"])], declared, [value("y", T.FLOAT, shape)])
    commands = [words for words in commands_of("docs/inputs.md", "compare") if words[1] != "model.onnx"]
    answers = [bench.json(*words, "--runner=ort", cwd=tmp_path, exit=0) for words in commands]
    assert [(cell_verdicts(answer), answer["synthetic"]) for answer in answers] == [({"match"}, False)] * 3


def test_investigations_of_a_crash_and_of_a_script_conclude(bench, tmp_path):
    bisect, workaround, _locate_needs_a_gpu, reduce, _repair, script, bisect_script = commands_of(
        "docs/investigations.md", "investigate", "script"
    )
    crash = bench.compare(CASES / "builds/attention-head64.onnx", runners=["rtx-1.7"]).comparison
    assert bench.json(*filled(bisect, "ID", crash.id), exit=0)["first_bad"] == "rtx-1.7"
    for words in workaround, reduce:
        bench.json(*filled(words, "ID", crash.id), cwd=tmp_path, exit=0)
        assert (tmp_path / words[-1]).stat().st_size

    source = (ROOT / "tests/rigs/attention_script.py").read_text()
    (tmp_path / "repro.py").write_text(source.replace("parse_args()", "parse_known_args()[0]"))
    done = bench.run(*script, cwd=tmp_path)
    assert done.returncode == 1, done.stderr
    script_id = re.search(r"Comparison (\w+)\.", done.stdout)[1]
    assert bench.json(*filled(bisect_script, "ID", script_id), exit=0)["first_bad"] == "rtx-1.7"


def test_the_backup_restores(new_bench, tmp_path):
    old, new, archive = new_bench(), new_bench(), tmp_path / "backup.tar"
    comparison = old.compare(DETECTOR, runners=["ort"]).comparison
    (backup,) = commands_of("docs/housekeeping.md", "backup")
    assert old.run(*filled(backup, "/backups/", archive)).returncode == 0
    assert new.run("restore", archive).returncode == 0
    assert comparison.id in new.run("history").stdout


@pytest.mark.docker
def test_runners_are_installed_on_a_remote_docker_host_and_removed(new_bench, far_engine, docker_host, base_image):
    install, probe, remove = (filled(words, "rack-2", "far") for words in commands_of("docs/team.md", "engines"))
    far_engine.copy_image(docker_host, base_image)
    bench = new_bench(settings=far_engine.settings)

    done = bench.run(*install, "--yes")
    assert done.returncode == 0, done.stderr
    judged = bench.compare(CASES / "builds/attention-head64.onnx", runners=["rtx-1.5", "rtx-1.6"])
    assert verdicts(judged) == ["built", "built"]
    assert "GPU" in bench.run(*probe).stderr
    assert bench.run(*remove).stderr == "Removed rtx-1.5 from far.\n"
    assert bench.run(*remove).stderr == "rtx-1.5 is not installed on far.\n"
