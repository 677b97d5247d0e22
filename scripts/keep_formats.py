"""Write a home folder and a backup in today's formats, as fixtures that every later release must open.

    python scripts/keep_formats.py tests/formats/N BUNDLE...

Run it once when a format's version rises. The home gets the bundles' comparisons, and real builds, a share link, a
suite and an investigation of its own. expected.json records what each comparison says today.
"""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).absolute().parent.parent
MODEL = ROOT / "core/examples/attention-head64.onnx"
RUNNERS = ("rtx-1.6", "rtx-1.7")
FIGURES = ("runner", "flags", "verdict", "stage", "detections", "max_score", "lost", "extra", "nan", "inf", "gpu")


def trtdiff(*arguments: object) -> str:
    done = subprocess.run(
        [sys.executable, "-P", "-m", "app.cli.main", *map(str, arguments)], capture_output=True, text=True
    )
    if done.returncode == 2:
        sys.exit(done.stderr)
    return done.stdout


def printed(*arguments: object) -> Any:
    return json.loads(trtdiff(*arguments, "--json"))


def main(out: Path, bundles: list[Path]) -> None:
    out.mkdir(parents=True)
    with tempfile.TemporaryDirectory(prefix="trtdiff-") as scratch:
        home = Path(scratch, "home")
        # Job rows record these places, so they must not be the developer's own.
        os.environ.update(TRTDIFF_HOME=str(home), TRTDIFF_RUNNERS=f"{scratch}/runners", PYTHONPATH=str(ROOT))
        os.environ.pop("DOCKER_HOST", None)
        home.mkdir()
        (home / "settings.toml").write_text("idle_exit_s = 3\n")
        trtdiff("runners", "install", *RUNNERS, "--via=venv", "--yes")
        named = [f"--runner={runner}" for runner in RUNNERS]
        built = printed("compare", MODEL, *named)["id"]
        trtdiff("investigate", "bisect", built, *named)
        link = printed("share", built, "--expires=never")["url"]
        suite_file = Path(scratch, "suite.toml")
        suite_file.write_text(f'baseline = "{RUNNERS[0]}"\ncandidate = "{RUNNERS[1]}"\n[[models]]\nlike = "{built}"\n')
        suite = printed("suite", suite_file)
        trtdiff("backup", out / "backup.tar")
        ids = [built, *(printed("import", bundle)["id"] for bundle in bundles)]
        ids += [model["comparison"] for model in suite["models"]]
        shown = {one: printed("show", one) for one in ids}
        # The job process holds this lock until it exits.
        with (home / "locks/jobs").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
        for working in "work", "scratch", "locks":
            shutil.rmtree(home / working, ignore_errors=True)
        for held_back in "spare", "reserve":
            (home / held_back).unlink(missing_ok=True)
        with tarfile.open(out / "home.tar.xz", "w:xz") as archive:
            archive.add(home, "home")
    shutil.copyfile(bundles[0], out / "bundle.zip")
    comparisons = {
        one: {"name": said["name"], "cells": [{key: cell[key] for key in FIGURES} for cell in said["cells"]]}
        for one, said in shown.items()
    }
    expected = {"built": built, "bundled": ids[1], "share": link.rpartition("/")[2], "comparisons": comparisons}
    expected["suites"] = {suite["id"]: suite["decision"]}
    (out / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]])
