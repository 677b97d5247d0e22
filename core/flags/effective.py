"""The settings that a flag set produces on one runner, for one model."""

from collections.abc import Mapping
from pathlib import PurePath
from types import MappingProxyType
from typing import Any

from pydantic import Field

from core.errors import Refused
from core.flags.calibration import cache_named
from core.flags.flag import Flag, NotApplicable, Options, Value
from core.flags.parse import FlagSet
from core.flags.precision import FINEST_FIRST, always_strong, check_conversion_flags, precision_used, settle_precision
from core.flags.profiles import NO_SPANS, Spans, plan_shapes, range_text
from core.flags.rounding import ON_CPU, settle_rounding
from core.flags.table import FLAGS, TIMING_RUNS
from core.flags.values import entries, shapes_text
from core.models.conversion import Conversion
from core.models.info import ModelInfo, Precision
from core.models.rounding import Rounding
from runners.job import BuildSettings, Shape
from runners.records import Record
from runners.runner import Runner

__all__ = ["Effective", "NotApplicable", "resolve"]


class Effective(Record):
    settings: BuildSettings = BuildSettings()
    """Equal for flag sets with the same effect. With `conversion`, it decides the engine."""
    conversion: Conversion | None = None
    rounding: Rounding | None = None
    """Only on ONNX Runtime, which then runs the model itself with this rounding."""
    precision: Precision = "fp32"
    """The coarsest arithmetic that the engine may use."""
    copies: int = 1
    """How many samples are stacked on axis 0 in each run."""
    batched: tuple[str, ...] = ()
    """The inputs that are stacked; none where `copies` is 1."""
    profile: int = 0
    skip_inference: bool = False
    notes: tuple[str, ...] = ()
    """Every difference between what was requested and this."""
    options: Options = Field(default_factory=dict)
    """The trtexec flags that produce `settings`, except shapes and plugins."""
    run_shapes: dict[str, Shape] = Field(default_factory=dict)
    """The shapes of the dynamic inputs for the sample. For a shape tensor, its values."""
    shape_tensors: tuple[str, ...] = ()
    plugin_files: tuple[str, ...] = ()
    """The file names of `settings.plugins`, without their folders."""

    def describe(self) -> list[tuple[str, str]]:
        """Return the effective settings as labels and values."""
        settings = self.settings
        rows = [("Precision", "quantized" if self.precision == "quantized" else self.precision.upper())]
        for label, change in ("Converted graph", self.conversion), ("Rounding on the CPU", self.rounding):
            if change:
                kept = f", keeping {', '.join(change.keep_fp32)} in FP32" if change.keep_fp32 else ""
                rows.append((label, change.to.upper() + kept))
        typing: Options = {"stronglyTyped": True} if settings.strongly_typed else {}
        for name, value in (typing | self.options).items():
            rows.append((FLAGS[name].label, "yes" if value is True else str(value)))
        if settings.plugins:
            rows.append((FLAGS["plugins"].label, ", ".join(settings.plugins)))
        rows += [("Environment", f"{name}={value}") for name, value in settings.environment.items()]
        for index, profile in enumerate(settings.profiles):
            label = f"Profile {index}" + " (in use)" * (index == self.profile) if settings.profiles[1:] else "Profile"
            rows.append((label, "; ".join(f"{name}: {range_text(bounds)}" for name, bounds in profile.items())))
        if not settings.profiles:
            rows.append(("Profile", "none: this runtime needs none" if self.run_shapes else "none: static shapes"))
        if self.skip_inference:
            return [*rows, ("Run", "no: build only")]
        shapes = f" ({shapes_text(self.run_shapes)})" if self.run_shapes else ""
        return [*rows, ("Samples in each run", f"{self.copies}{shapes}")]


def _without_defaults(flag: Flag, value: Value, runner: Runner, notes: list[str]) -> Value:
    usual = flag.defaults_in_8 if runner.is_tensorrt_8 and flag.defaults_in_8 else flag.defaults
    if not usual:
        return value
    defaults = [entry for entry in entries(str(value)) if entry in usual]
    if defaults:
        notes.append(f"{flag.text(','.join(defaults))} is the default.")
    return ",".join(entry for entry in entries(str(value)) if entry not in defaults)


def _check_support(flag: Flag, value: Value, runner: Runner) -> None:
    needs = {f"--{flag.name}": flag.support}
    for entry in entries(str(value)):
        name, _, types = entry.rpartition(":")
        parts = [entry] if not name else [name] if flag.group == "Memory" else types.split("+")
        needs |= {flag.text(entry): flag.value_support[part] for part in parts if part in flag.value_support}
    for spelling, support in needs.items():
        if not support.covers(runner):
            instead = f" {flag.instead}" if flag.instead and runner.product != "ort" and support is flag.support else ""
            raise NotApplicable(f"{runner.label} does not support {spelling}, which is for {support}.{instead}")


def _applied(flags: FlagSet, runner: Runner, notes: list[str]) -> Options:
    """Return the options that have an effect on this runner, in the table's order."""
    options: Options = {}
    for name, flag in FLAGS.items():
        if name not in flags.options or flag.group in ("Shapes", "Job"):
            continue
        if not (value := _without_defaults(flag, flags.options[name], runner, notes)):
            continue
        _check_support(flag, value, runner)
        if (runner.product == "ort" and name not in ON_CPU) or (runner.product == "rtx" and flag.ignored_on_rtx):
            notes.append(f"--{name} changes nothing on {runner.label}.")
        else:
            options[name] = value
    if "noBuilderCache" in options and options.pop("timingCacheFile", False):
        notes.append("Dropped --timingCacheFile: as in trtexec, --noBuilderCache overrides it.")
    return options


def _plugin_names(typed: str, plugins: Mapping[str, str]) -> tuple[str, ...]:
    found = set()
    for entry in entries(typed):
        names = [entry] if entry in plugins else [name for name in plugins if PurePath(plugins[name]).name == entry]
        if len(names) > 1:
            raise Refused(f"Several plugins are in files called {entry}. Pick one by name: {', '.join(names)}.")
        if not names:
            raise Refused(
                f"The settings file lists no plugin {entry} (it has {', '.join(plugins) or 'none'}). "
                "Only libraries that are listed there are loaded, so add it first."
            )
        found.add(names[0])
    return tuple(sorted(found))


def _settings(options: Options, runner: Runner, **fields: Any) -> BuildSettings:
    if runner.product == "tensorrt":
        fields["config"] = {"avg_timing_iterations": TIMING_RUNS}
    for name, value in options.items():
        if sets := FLAGS[name].sets:
            for field, setting in sets(str(value)).items():
                fields[field] = fields.get(field, {}) | setting if isinstance(setting, dict) else setting
    if always_strong(runner):
        fields["strongly_typed"] = True
    if runner.product == "rtx" and "noTF32" in options:
        # On RTX, clearing the builder flag alone leaves the kernels in TF32.
        fields["environment"] = {"NVIDIA_TF32_OVERRIDE": "0"}
    return BuildSettings(**fields)


def resolve(
    flags: FlagSet,
    runner: Runner,
    model: ModelInfo,
    sample_shapes: Mapping[str, Shape],
    shape_values: Mapping[str, Shape],
    plugins: Mapping[str, str],
    calibrations: Mapping[str, str] = MappingProxyType({}),
    spans: Spans = NO_SPANS,
) -> Effective:
    """Raise Refused where no runner could use the flags, and NotApplicable where this one cannot.

    `sample_shapes` are those of one sample as it is fed, `shape_values` the values of shape-tensor inputs, and
    `plugins` the settings file's libraries by name. `calibrations` are the texts of calibration caches, by file name.
    """
    shape_tensors = tuple(tensor.name for tensor in model.inputs if tensor.is_shape_tensor)
    samples = {name: shape for name, shape in sample_shapes.items() if name not in shape_tensors}
    shapes = plan_shapes(flags, model, samples | dict(shape_values), spans if runner.uses_gpu else NO_SPANS)
    plugin_names = _plugin_names(str(flags.options.get("plugins", "")), plugins)
    check_conversion_flags(flags.options)
    cache = cache_named(str(flags.options["calib"]), calibrations) if "calib" in flags.options else ""

    notes = list(shapes.notes)
    options = _applied(flags, runner, notes)
    rounding = None if runner.uses_gpu else settle_rounding(options, notes)
    conversion = settle_precision(options, runner, model, notes)
    precision = precision_used(options, conversion, runner, model)
    options = {name: options[name] for name, flag in FLAGS.items() if name in options and not flag.ours}
    profiles = () if runner.product == "ort" else shapes.profiles
    settings = _settings(options, runner, plugins=plugin_names, profiles=profiles)
    settings = settings.replace(calibration_cache=cache if "calib" in options else "")
    if settings.environment:
        notes.append(f"On {runner.label}, --noTF32 also sets NVIDIA_TF32_OVERRIDE=0; the flag alone changes nothing.")
    return Effective(
        settings=settings,
        conversion=conversion,
        rounding=rounding,
        precision=max(precision, rounding.to, key=FINEST_FIRST.index) if rounding else precision,
        copies=shapes.copies,
        batched=shapes.batched,
        profile=flags.profile if profiles else 0,
        skip_inference=flags.skip_inference,
        notes=tuple(notes),
        options=options,
        run_shapes=shapes.run_shapes,
        shape_tensors=shape_tensors,
        plugin_files=tuple(PurePath(plugins[name]).name for name in plugin_names),
    )
