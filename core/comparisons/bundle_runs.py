"""Reads what a bundle's reproduce.py or trtexec.sh left in runs/ on another machine."""

import shlex
import signal
from pathlib import Path

from core.comparisons.lining_up import Outputs
from core.comparisons.logged_builds import Build
from core.errors import Refused
from core.flags.parse import parse_flags
from core.inputs.numpy_files import read_npy
from core.inputs.results import as_declared, read_results
from core.logs.commands import arguments_in, read_commands
from core.models.info import ModelInfo
from core.records import Comparison, Hash, Inputs
from core.user_files import read_text
from runners.job import Product
from runners.launch import Exit
from runners.outcome import Outcome, read_outcome
from runners.records import Record, digest

RECEIPT = "run.json"
MAX_RECEIPT_BYTES = 4 << 20


class Receipt(Record):
    """Lies beside a run's log and outputs, and says what was run. It is a stored format."""

    model: Hash | None
    """None where reproduce.py was given another model."""
    samples: tuple[str, ...]
    """A digest of each sample's tensors."""
    flags: str
    converted: bool = False
    batches: tuple[tuple[int, ...], ...] = ()
    batched: tuple[str, ...] = ()
    timeout_s: float | None = None
    product: Product | None = None
    """The runtime that reproduce.py used. None for trtexec."""


def sample_digests(inputs: Inputs) -> tuple[str, ...]:
    return tuple(digest(sample.tensors)[:16] for sample in inputs.samples)


def read_run(folder: Path, comparison: Comparison, scratch: Path) -> Build:
    assert comparison.model
    try:
        receipt = Receipt.model_validate_json(read_text(folder / RECEIPT, MAX_RECEIPT_BYTES))
        if receipt.model != comparison.model.files.file:
            raise Refused(f"The run {folder.name} was made with another model than {comparison.model.name}.")
        return _read_run(folder, receipt, comparison, scratch)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Refused(f"The run {folder.name} is damaged ({str(error)[:200]}). Copy it again.") from error


def _read_run(folder: Path, receipt: Receipt, comparison: Comparison, scratch: Path) -> Build:
    assert comparison.model
    model, commands = comparison.model.info, read_commands(folder / "log.txt", scratch)
    more = folder / "more-flags"
    flags = " ".join(shlex.split(parse_flags(receipt.flags).text))
    flags += " " + read_text(more, MAX_RECEIPT_BYTES).strip() if more.is_file() else ""
    build = Build(
        commands,
        arguments=arguments_in(flags),
        product=receipt.product or commands[0].product,
        converted=receipt.converted,
        timeout_s=receipt.timeout_s,
        batched=tuple(name for name in receipt.batched if comparison.inputs.shapes.get(name)),
    )
    exit = _exit(folder / "exit-status")
    if receipt.product:
        if not (folder / "result" / "events.jsonl").is_file():
            raise Refused(f"The run {folder.name} lacks result/events.jsonl. Copy the whole folder.")
        build.outcome = read_outcome(folder / "result", exit)
        build.layers = layers if (layers := folder / "result" / "layers.json").is_file() else None
        iterations = _saved_outputs(folder, build.outcome, model) if build.outcome.ok else []
    else:
        last, files = commands[-1].outcome, [folder / f"output-{at}.json" for at in range(len(receipt.batches))]
        if exit is None or exit.code != 0:
            build.outcome = last.replace(stage=last.stage or ("run" if commands[-1].ending else "build"), exit=exit)
        ran = build.outcome is None and commands[0].file_name("exportOutput")
        iterations = read_results(files, model)[0] if ran else []
    if iterations:
        batches = _batches_here(receipt, comparison.inputs, folder.name)
        build.inferences = list(zip(batches, iterations, strict=True))
    return build


def _exit(path: Path) -> Exit | None:
    """Python gives a signal as a negative status, and a shell adds it to 128. An interrupted run leaves none."""
    if not path.is_file():
        return None
    if (text := read_text(path, 100).strip()) == "timeout":
        return Exit(cause="timeout")
    status = int(text)
    number = -status if status < 0 else status - 128
    if 0 < number < 32:
        return Exit(cause="signal", signal=signal.Signals(number).name)
    return Exit(cause="exited", code=status)


def _saved_outputs(folder: Path, outcome: Outcome, model: ModelInfo) -> list[Outputs]:
    iterations = []
    for index, names in enumerate(outcome.output_names):
        saved = folder / "result" / "outputs" / str(index)
        found = {name: read_npy(saved / f"{at}.npy") for at, name in enumerate(names)}
        declared = as_declared(found, model, f"The run {folder.name}")
        iterations.append({output.name: declared[output.name] for output in model.outputs})
    return iterations


def _batches_here(receipt: Receipt, inputs: Inputs, name: str) -> list[tuple[int, ...]]:
    """Find the run's samples among this comparison's, which may be in another order."""
    here, numbers = list(sample_digests(inputs)), []
    for sample in receipt.samples:
        if sample in here:
            numbers.append(here.index(sample))
            here[numbers[-1]] = ""
    if not len(numbers) == len(here) == len(receipt.samples):
        raise Refused(
            f"The run {name} was made with other inputs than this comparison has. Add it to the comparison that the "
            "bundle came from, or give the same pictures with the same preprocessing."
        )
    return [tuple(numbers[sample] for sample in batch) for batch in receipt.batches]
