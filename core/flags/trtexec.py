"""The trtexec command that builds and runs what a cell did."""

import shlex
from collections.abc import Mapping, Sequence
from types import MappingProxyType

from core.flags.effective import Effective
from core.flags.table import FLAGS
from core.flags.values import shapes_text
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
    command += [FLAGS[name].argument(effective.options[name]) for name in FLAGS if name in effective.options]
    command += [f"--staticPlugins=./{file}" for file in effective.plugin_files]
    profiles = effective.settings.profiles
    for index, profile in enumerate(profiles):
        if len(profiles) > 1:
            command.append(f"--profile={index}")
        for bound in ("min", "opt", "max"):
            command.append(f"--{bound}Shapes={shapes_text({name: getattr(profile[name], bound) for name in profile})}")
    if effective.skip_inference:
        return [*command, "--skipInference"]

    if effective.profile:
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


def shell_text(command: Sequence[str], effective: Effective, *, multiline: bool = False) -> str:
    """Quote a command for a POSIX shell, with the environment variables that it needs in front."""
    if not command:
        return ""
    variables = [f"{shlex.quote(name)}={shlex.quote(value)}" for name, value in effective.settings.environment.items()]
    program, *arguments = map(shlex.quote, command)
    return (" \\\n  " if multiline else " ").join([" ".join([*variables, program]), *arguments])
