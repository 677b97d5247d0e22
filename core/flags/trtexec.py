"""The trtexec command that builds and runs what a cell did."""

import shlex
from collections.abc import Mapping, Sequence
from types import MappingProxyType

from core.flags.effective import Effective
from core.flags.table import FLAGS
from core.flags.values import UNIT_BYTES, pairs, shapes_text, size_bytes
from runners.job import Shape
from runners.runner import Runner

PROGRAMS = {"tensorrt": "trtexec", "rtx": "tensorrt_rtx"}


def trtexec_command(
    effective: Effective,
    runner: Runner,
    model_file: str,
    *,
    input_files: Mapping[str, str] = MappingProxyType({}),
    run_shapes: Mapping[str, Shape] | None = None,
    output_file: str | None = None,
) -> list[str]:
    """Return argv for this runner's release; empty for ONNX Runtime, which has no such tool.

    Where `effective.conversion` is set, `model_file` is the converted file. `input_files` hold headerless bytes, and
    `run_shapes` are their shapes where those differ from the sample's.
    """
    if runner.product not in PROGRAMS:
        return []
    command = [PROGRAMS[runner.product], f"--onnx={model_file}"]
    options, profiles = dict(effective.options), effective.settings.profiles
    if runner.product == "tensorrt" and "avg_timing_iterations" not in effective.settings.config:
        options["avgTiming"] = "1"  # An earlier version of trtdiff built this cell with the API's default.
    if runner.is_tensorrt_8:
        profiles = profiles[effective.profile :][:1]
        if pools := pairs(str(options.get("memPoolSize", ""))):  # It would read 4G as 4 MiB.
            in_mib = {pool: size_bytes(size) / UNIT_BYTES["M"] for pool, size in pools.items()}
            options["memPoolSize"] = ",".join(f"{pool}:{size:.15g}" for pool, size in in_mib.items())
    before_8_6 = runner.is_tensorrt_8 and runner.release[:2] == (8, 5)
    command += [FLAGS[name].argument(options[name]) for name in FLAGS if name in options]
    command += [f"--{'plugins' if before_8_6 else 'staticPlugins'}=./{file}" for file in effective.plugin_files]
    for index, profile in enumerate(profiles):
        if len(profiles) > 1:
            command.append(f"--profile={index}")
        for bound in ("min", "opt", "max"):
            command.append(f"--{bound}Shapes={shapes_text({name: getattr(profile[name], bound) for name in profile})}")
    if effective.skip_inference:
        return [*command, "--buildOnly" if before_8_6 else "--skipInference"]

    if effective.profile and len(profiles) > 1:
        command.append(f"--useProfile={effective.profile}")
    # trtexec refuses shapes for a static input, and takes a shape tensor's values for its shape.
    fed = {name: shape for name, shape in (run_shapes or {}).items() if name not in effective.shape_tensors}
    if shapes := {name: fed.get(name, shape) for name, shape in effective.run_shapes.items()}:
        command.append(f"--shapes={shapes_text(shapes)}")
    if input_files:
        command.append("--loadInputs=" + ",".join(f"{name}:{file}" for name, file in input_files.items()))
    if output_file:
        command.append(f"--exportOutput={output_file}")
    return command


def differences(effective: Effective, runner: Runner) -> list[str]:
    """Say where this release's trtexec cannot build what the cell built."""
    settings, found = effective.settings, []
    if runner.is_tensorrt_8:
        if len(settings.profiles) > 1:
            found.append("This trtexec takes one profile. The cell's engine had several, and ran this one.")
        if any("*" in name and name != "*" for name in (*settings.layer_precisions, *settings.layer_output_types)):
            found.append("This trtexec ignores layer patterns other than *. To repeat the cell, name each layer.")
    return found


def shell_text(command: Sequence[str], effective: Effective, runner: Runner, *, multiline: bool = False) -> str:
    """Quote a command for a POSIX shell, with its environment variables in front and its differences in a comment."""
    if not command:
        return ""
    variables = [f"{shlex.quote(name)}={shlex.quote(value)}" for name, value in effective.settings.environment.items()]
    program, *arguments = map(shlex.quote, command)
    text = (" \\\n  " if multiline else " ").join([" ".join([*variables, program]), *arguments])
    return "\n".join([text, *(f"# {difference}" for difference in differences(effective, runner))])
