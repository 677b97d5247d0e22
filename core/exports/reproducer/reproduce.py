"""Repeat the builds of this bundle with the TensorRT that this Python has, and say whether the fault is there.

It needs Python 3.8, NumPy and the runtime. worker.py makes every call into TensorRT, in a process of its own, and
reproduce.json holds the settings. Logs, engines and outputs are left in runs/, which trtdiff takes as a --result.

Exit status: 0 no fault, 1 the fault is there, 2 it cannot be run as asked, 3 it could not be checked here.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any, Dict, NoReturn, Tuple

import numpy as np

HERE = Path(__file__).resolve().parent
sys.dont_write_bytecode = True
sys.path.insert(0, str(HERE / "judge"))

from core.errors import Refused
from core.inputs.trtexec_export import parse_trtexec_export, with_bytes_as_numbers
from core.judge.frames import Inference, LazyOutputs
from core.judge.outputs import judge_outputs
from core.judge.task import Task, Tolerances
from core.verdict_order import BAD

Json = Dict[str, Any]
Outcome = Tuple[str, str]
"""A verdict and its reason."""

MODULES = {"tensorrt": "tensorrt", "rtx": "tensorrt_rtx", "ort": "onnxruntime"}


def stop(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(2)


def ask_python(program: str) -> subprocess.CompletedProcess[str]:
    """Keep the runtime and the driver out of this process, which has to outlive a crash."""
    return subprocess.run([sys.executable, "-B", "-c", program], cwd=HERE, capture_output=True, text=True)


def find_runtime(products: list[str]) -> tuple[str, str]:
    """Return the first of these products that is installed, and its version."""
    for product in products:
        if importlib.util.find_spec(MODULES[product]):
            asked = ask_python(f"import {MODULES[product]} as runtime; print(runtime.__version__)")
            if asked.returncode:
                stop(f"{MODULES[product]} is installed, but cannot be imported:\n{asked.stderr}")
            return product, asked.stdout.split()[-1]
    stop(f"{sys.executable} has no {' or '.join(MODULES[product] for product in products)}. See README.md.")


def nearest_cases(cases: list[Json], version: str) -> list[Json]:
    """For each flag set, pick the case whose release is most like this one, since settings differ between them."""
    release = [int(number) for number in re.findall(r"\d+", version)[:2]]

    def distance(case: Json) -> tuple[list[int], bool]:
        gaps = [abs(ours - theirs) for ours, theirs in zip(release, case["release"])]
        return gaps, case["verdict"] not in BAD

    rows = dict.fromkeys(case["flags"] for case in cases)
    return [min((case for case in cases if case["flags"] == row), key=distance) for row in rows]


def launch(arguments: list[str], folder: Path, timeout_s: float | None) -> int | None:
    """Return the exit status, or None after a time-out."""
    with (folder / "log.txt").open("wb") as log:
        try:
            command = [sys.executable, *arguments]
            return subprocess.run(command, cwd=folder, stdout=log, stderr=log, timeout=timeout_s).returncode
        except subprocess.TimeoutExpired:
            return None


def ended_badly(status: int | None, stage: str) -> Outcome | None:
    if status is None:
        return "timeout", f"Out of time at the stage {stage}."
    if status < 0:
        return "crashed", f"Killed by {signal.Signals(-status).name} at the stage {stage}."
    return None


def run_script(plan: Json, case: Json, folder: Path) -> Outcome:
    script = HERE / plan["script"]
    if not script.is_file():
        stop(f"This bundle was made without the script. Put it at {plan['script']}.")
    status = launch(["-X", "faulthandler", str(script), *shlex.split(case["arguments"])], folder, case["timeout_s"])
    last_line = (folder / "log.txt").read_bytes().strip().rpartition(b"\n")[2].decode(errors="replace")
    if status == 1 and last_line.startswith("ModuleNotFoundError: "):
        return "unavailable", f"The script needs a package that this Python lacks. {last_line}"
    return ended_badly(status, "run") or ("failed" if status else "passed", f"It exited with {status}.")


def lay_out_batch(plan: Json, case: Json, samples: list[int], stem: Path) -> dict[str, str]:
    feeds = {}
    for number, (name, file) in enumerate(plan["samples"][samples[0]].items()):
        feeds[name] = str(HERE / file)
        if len(samples) > 1 and name in case["stacked"]:
            feeds[name] = f"{stem}-{number}.npy"
            np.save(feeds[name], np.concatenate([np.load(HERE / plan["samples"][at][name]) for at in samples]))
    return feeds


def run_model(plan: Json, case: Json, folder: Path, product: str, model: Path | None, why_not_run: str) -> Outcome:
    for file in [model or HERE / case["model"], *(HERE / name for name in case["plugin_files"])]:
        if not file.is_file():
            stop(f"{file} is missing: this bundle was made without it. Put it there.")
    batches = [] if why_not_run else case["batches"]
    job = {
        "product": product,
        "model": str(model or HERE / case["model"]),
        "engine": None,
        "settings": case["settings"],
        "plugin_files": [str(HERE / name) for name in case["plugin_files"]],
        "profile": case["profile"],
        "batches": [lay_out_batch(plan, case, samples, folder / f"input-{at}") for at, samples in enumerate(batches)],
    }
    (folder / "job.json").write_text(json.dumps(job, indent=1), encoding="utf-8")
    receipt = dict(case["receipt"], product=product, **({"model": None} if model else {}))
    (folder / "run.json").write_text(json.dumps(receipt, indent=1), encoding="utf-8")
    status = launch([str(HERE / "worker.py"), "."], folder, case["timeout_s"])
    (folder / "exit-status").write_text("timeout" if status is None else str(status), encoding="utf-8")

    events: dict[str, list[Json]] = {}
    journal = folder / "result" / "events.jsonl"
    for line in journal.read_bytes().split(b"\n")[:-1] if journal.exists() else []:
        event = json.loads(line)
        events.setdefault(event["event"], []).append(event)
    if "done" not in events:
        return failure(plan, events, status)
    if not batches:
        return "built", f"The numbers could not be checked: {why_not_run or 'the flags skip inference'}."
    run = []
    for index, (samples, event) in enumerate(zip(batches, events["outputs"])):
        saved = folder / "result" / "outputs" / str(index)
        run.append(mapped(samples, {name: str(saved / f"{at}.npy") for at, name in enumerate(event["names"])}))
    return judge(plan, case, run)


def failure(plan: Json, events: dict[str, list[Json]], status: int | None) -> Outcome:
    """Decide whether the runtime or this machine caused the failure."""
    stage = events["stage"][-1]["stage"] if "stage" in events else "setup"
    for kind, verdict in ("unsupported", "not applicable"), ("fault", "unavailable"):
        if kind in events:
            return verdict, events[kind][0]["message"]
    if stage == "setup":
        return "unavailable", "The runtime did not start."
    # With no GPU, TensorRT-RTX adds a CUDA error to errors that have nothing to do with it.
    error = re.sub(
        r"(?<=\S)\s*Error Code 1: Cuda Runtime \(In catch.*", "", events.get("error", [{}])[0].get("message", "")
    )
    ours = any(re.search(pattern, error, flags) for pattern, flags in plan["setup_errors"])
    return ended_badly(status, stage) or ("unavailable" if ours else "failed", f"At the stage {stage}: {error[:300]}")


def mapped(samples: list[int], files: dict[str, str]) -> Inference:
    return Inference(samples, LazyOutputs(files, lambda file: np.load(HERE / file, mmap_mode="r")))


def judge(plan: Json, case: Json, run: list[Inference]) -> Outcome:
    reference = [mapped(batch["samples"], batch["outputs"]) for batch in case["reference"]]
    found = judge_outputs(run, reference, Task.from_dict(plan["task"]), Tolerances.from_dict(case["tolerances"]))
    if not found.detections:
        return found.verdict, found.reason
    best = "" if found.detections.max_score is None else f", max {found.detections.max_score:.4f}"
    return found.verdict, f"{found.detections.detections} detections{best}. {found.reason}"


def check_export(plan: Json, case: Json, path: Path) -> Outcome:
    if not case.get("trtexec_batch"):
        stop(f"Cell {case['cell']} makes no inference, so it has no outputs to check.")
    try:
        text = with_bytes_as_numbers(path.read_bytes()).decode("utf-8")
        outputs = parse_trtexec_export(text, path.name, plan["task"]["output_names"])
    except (OSError, ValueError, Refused) as error:
        stop(f"{path} cannot be read as the file of --exportOutput: {error}")
    if not outputs:
        stop(f"{path} holds no outputs. Give the file that --exportOutput wrote.")
    # trtexec makes one inference, and only that is asked about.
    one_batch = {**plan, "task": {**plan["task"], "needs_every_sample": False}}
    return judge(one_batch, case, [Inference(case["trtexec_batch"], outputs)])


def run_cases(plan: Json, cases: list[Json], options: argparse.Namespace) -> list[tuple[Json, Outcome]]:
    if not any(case["product"] == "tensorrt" for case in cases):
        # A board has full TensorRT, whatever the bundle was made with.
        cases = cases + [case for case in plan["board_cases"] if case["flags"] in {one["flags"] for one in cases}]
    offered = sorted({case["product"] for case in cases}, key=lambda one: (one == "ort", one != plan["product"]))
    product, version = find_runtime([options.runtime] if options.runtime else offered)
    gpu = ask_python("import worker; print(worker.Cuda().describe()['gpu'])").stdout.strip()
    print(f"Here: {MODULES[product]} {version}, {gpu or 'no GPU'}")
    why_not_run = ""
    if not gpu and product != "ort":
        why_not_run = "there is no GPU here"
    elif options.model or not plan["samples"]:
        why_not_run = "the bundle has no inputs for this model"

    results = []
    for case in nearest_cases([case for case in cases if case["product"] == product] or cases, version):
        folder = HERE / "runs" / f"{product}-{version}-cell-{case['cell']}"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        print(f"Trying {case['flags']}; the log is {folder.relative_to(HERE) / 'log.txt'}", flush=True)
        if plan["script"]:
            results.append((case, run_script(plan, case, folder)))
        else:
            model = options.model and options.model.resolve()
            results.append((case, run_model(plan, case, folder, product, model, why_not_run)))
    return results


def print_table(plan: Json, results: list[tuple[Json, Outcome]]) -> None:
    rows = [["flags", "runtime", "verdict", ""]]
    for case, (verdict, reason) in results:
        for other in plan["cases"]:
            if other["flags"] == case["flags"]:
                rows.append([case["flags"], f"{other['runner']} (recorded)", *other["recorded"]])
        plain = "".join(char if char.isprintable() else " " for char in reason)
        rows.append([case["flags"], "here", verdict.upper() if verdict in BAD else verdict, plain])
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    print()
    for row in rows:
        print("  ".join([*map(str.ljust, row[:3], widths), row[3]]).rstrip())
    print()


def is_unchecked(plan: Json, case: Json, verdict: str) -> bool:
    """Whether this run ended before the stage at which its flag set went wrong, or had nothing to judge by."""
    stages = {other["stage"] for other in plan["cases"] if other["flags"] == case["flags"] and other["verdict"] in BAD}
    if verdict in ("built", "inconclusive"):
        return bool(stages - {"parse", "build"}) or (verdict == "inconclusive" and not stages)
    return verdict == "unavailable" or (verdict == "not applicable" and bool(stages))


def conclude(plan: Json, results: list[tuple[Json, Outcome]]) -> int:
    verdicts = {verdict for _, (verdict, _) in results}
    if verdicts & set(BAD):
        print("The fault is there.")
        return 1
    if any(is_unchecked(plan, case, verdict) for case, (verdict, _) in results):
        print("It could not be checked here whether the fault is there.")
        return 3
    print("No fault was found." + " The engine builds, and its numbers were not checked." * ("built" in verdicts))
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cell", type=int, help="only this cell's settings; sh trtexec.sh lists the numbers")
    parser.add_argument("--check", type=Path, metavar="FILE", help="judge the --exportOutput file of a cell's command")
    parser.add_argument("--model", type=Path, help="build this model, such as a reduced one, and do not run it")
    parser.add_argument("--runtime", choices=MODULES, help="where this Python has several")
    options = parser.parse_args()
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]

    plan = json.loads((HERE / "reproduce.json").read_text("utf-8"))
    cases = [case for case in plan["cases"] if options.cell in (None, case["cell"])]
    if not cases:
        stop(f"There is no such cell to repeat. The bundle has: {[case['cell'] for case in plan['cases']]}.")
    print(f"Reported: {plan['finding']}")
    if options.check:
        case = min(cases, key=lambda case: case["verdict"] not in BAD)
        results = [(case, check_export(plan, case, options.check))]
    else:
        results = run_cases(plan, cases, options)
    print_table(plan, results)
    if not (options.check or options.model or plan["script"]):
        print("To see these results in trtdiff, copy runs/ back and run: trtdiff extend ID --result board=runs")
    return conclude(plan, results)


if __name__ == "__main__":
    sys.exit(main())
