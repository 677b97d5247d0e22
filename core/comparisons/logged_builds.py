"""Sorts the logs and output files of one label into builds, and reads each build's flags and precision."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from core.comparisons.lining_up import Inference
from core.engines.layers import HIDDEN, read_number_types
from core.errors import Refused
from core.flags.parse import parse_flags
from core.flags.precision import HALVES, always_strong, precision_used
from core.flags.table import DROPPED
from core.logs.commands import LoggedCommand
from core.models.info import ModelInfo, Precision
from core.records import Doubt
from runners.job import Product
from runners.outcome import Outcome
from runners.runner import Runner

Arguments = Mapping[str, str | None]
NOT_OF_THE_BUILD = {*DROPPED, "skipInference", "buildOnly"}
WRITES_OUTPUTS = {"exportOutput", "dumpRawBindingsToFile"}
PLAIN_FORMAT = "fp32:chw"


@dataclass
class Build:
    """One engine on another machine, and what came of it. It becomes one cell."""

    commands: list[LoggedCommand] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    """Output files that are still to be read and lined up with the inputs."""
    inferences: list[Inference] = field(default_factory=list)
    """Outputs whose inputs are known for certain."""
    arguments: Arguments | None = None
    """The flags that it was built with; None where they are unknown."""
    product: Product = "tensorrt"
    outcome: Outcome | None = None
    """Where something better than the logs says how it ended."""
    converted: bool = False
    batched: tuple[str, ...] = ()
    layers: Path | None = None
    timeout_s: float | None = None


def sort_into_builds(
    commands: Sequence[LoggedCommand], files: Sequence[Path], label: str, *, in_order: bool
) -> list[Build]:
    """With `in_order`, the user has listed the files, so the first may go with the first log."""
    builds: list[Build] = []
    for command in sorted(commands, key=lambda command: command.only_loads):
        if build := _continued_by(command, builds, commands):
            build.commands.append(command)
        else:
            arguments = None if command.only_loads else command.arguments
            builds.append(Build([command], arguments=arguments, product=command.product))
    builds = builds or [Build()]
    owners = [_owner(file, builds) for file in files]
    if in_order and not any(owners) and len(files) == len(builds):
        ordered = sorted(builds, key=lambda build: commands.index(build.commands[0]))
        owners = [*ordered]
    for file, owner in zip(files, owners, strict=True):
        if owner is None:
            raise Refused(
                f"The logs of {label} show {len(builds)} builds, and none of them names {file.name}. Name each output "
                "file like its log, keep each build in a folder of its own, or give each build its own label."
            )
        owner.files.append(file)
    return builds


def _continued_by(command: LoggedCommand, builds: list[Build], commands: Sequence[LoggedCommand]) -> Build | None:
    """Find the build whose engine this command loads, or which it repeats for another input."""
    version = command.outcome.observed.version
    peers = [build for build in builds if build.commands[0].outcome.observed.version == version]
    if command.only_loads:
        engine = command.file_name("loadEngine")
        fitting = [b for b in peers if engine in map(b.commands[0].file_name, ("saveEngine", "loadEngine"))]
        if not fitting and len(builds) == 1 and not builds[0].commands[0].file_name("saveEngine"):
            return builds[0]

        def nearness(build: Build) -> tuple[bool, bool]:
            first = build.commands[0]
            is_earlier = first.source == command.source and commands.index(first) < commands.index(command)
            return is_earlier, first.source.parent == command.source.parent

        # A script may use one file name for every engine, and then the latest counts.
        return max(reversed(fitting), key=nearness, default=None)

    def likeness(one: LoggedCommand) -> object:
        kept = {name: value for name, value in (one.arguments or {}).items() if name not in NOT_OF_THE_BUILD}
        return kept, one.outcome.observed.gpu, one.arguments is None and one.source.parent

    alike = [build for build in peers if likeness(build.commands[0]) == likeness(command)]
    return alike[-1] if alike and (command.arguments is None or _both_ran(alike[-1].commands[0], command)) else None


def _both_ran(first: LoggedCommand, second: LoggedCommand) -> bool:
    same_input = (first.arguments or {}).get("loadInputs") == (second.arguments or {}).get("loadInputs")
    return first.outcome.ok and second.outcome.ok and not same_input


def _owner(file: Path, builds: list[Build]) -> Build | None:
    """Find the build that wrote a file: by its --exportOutput, else by its log's name, else by its folder."""
    pairs = [(build, command) for build in builds for command in build.commands]
    beside = [(build, command) for build, command in pairs if command.source.parent == file.parent]
    above = [(build, command) for build, command in pairs if command.source.parent in file.parents]
    for near in beside, pairs:
        writers = [(build, command) for build, command in near if command.file_name("exportOutput") == file.name]
        # Within one log, the last command has overwritten what the others wrote.
        if len({command.source for _, command in writers}) == 1:
            return writers[-1][0]
    named_alike = [(build, command) for build, command in pairs if command.source.stem == file.stem]
    for candidates in [pair for pair in named_alike if pair in beside], named_alike, beside, above:
        if len({id(build) for build, _ in candidates}) == 1:
            return candidates[0][0]
    return builds[0] if len(builds) == 1 else None


def flag_texts(arguments: Arguments) -> tuple[str, str]:
    """Return the flags that trtdiff can repeat, and those that it cannot, such as --useDLACore."""
    usable: list[str] = []
    others = []
    for name, value in arguments.items():
        if name in NOT_OF_THE_BUILD:
            continue
        word = f"--{name}" if value is None else f"--{name}={value}"
        try:
            parse_flags(shlex.join([*usable, word]))
            usable.append(word)
        except Refused:
            others.append(word)
    return parse_flags(shlex.join(usable)).text, " ".join(others)


def _is_typed(build: Build, runner: Runner) -> bool:
    return "stronglyTyped" in (build.arguments or {}) or always_strong(runner) or runner.product == "ort"


def doubt_in(build: Build, runner: Runner, model: ModelInfo) -> Doubt | None:
    """Find what in a build's commands can give wrong numbers on a healthy TensorRT."""
    for command in build.commands:
        given = command.arguments or {}
        loaded = given.get("loadInputs") or ""
        has_all = "*" in loaded or all(tensor.name in loaded for tensor in model.inputs)
        if WRITES_OUTPUTS & given.keys() and (not has_all or "noDataTransfers" in given):
            return "other_inputs"
    if build.arguments is None:
        return "unknown_precision"
    if set((build.arguments.get("inputIOFormats") or PLAIN_FORMAT).split(",")) != {PLAIN_FORMAT}:
        return "input_format"
    asked = {*build.arguments, *(build.commands[0].precisions if build.commands else ())}
    if asked & {"int8", "best"} and model.precision != "quantized" and not _is_typed(build, runner):
        return "calibrated" if "calib" in asked else "made_up_scales"
    return None


def precision_in(build: Build, runner: Runner, model: ModelInfo, model_name: str) -> Precision:
    """Return the coarsest arithmetic that a build with known flags allowed."""
    assert build.arguments is not None
    first = build.commands[0] if build.commands else None
    asked = {*build.arguments, *(first.precisions if first else ())}
    if _is_typed(build, runner) and not build.converted:
        # The flags count for nothing here, and people convert the graph first and name the file for its type.
        built = (first and first.file_name("onnx")) or model_name
        asked = asked & {"noTF32"} | set(re.findall("fp16|bf16", built.lower()) if built != model_name else ())
    if asked & {"best", "int8", "fp8", "useDLACore"} or re.search("fp16", str(build.arguments.get("outputIOFormats"))):
        asked.add("fp16")
    types = read_number_types(build.layers) if build.layers and not build.converted else ()
    if types and HIDDEN not in types:
        asked -= set(HALVES) - set(types)
    used = precision_used(dict.fromkeys(asked & {*HALVES, "noTF32"}, True), None, runner, model)
    calibrated = "calib" in asked and asked & {"int8", "best"}
    return "quantized" if calibrated else used
