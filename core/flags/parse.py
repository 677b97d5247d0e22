"""Flag sets, read from text and written back."""

import difflib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from pydantic import Field

from core.errors import Refused
from core.flags.flag import Flag, Options
from core.flags.inputs import by_input, declared_shape, followers, is_dynamic
from core.flags.polygraphy import polygraphy_advice
from core.flags.table import BOUND_FLAGS, DROPPED, FLAGS, MAX_PROFILES, REFUSED
from core.flags.values import pairs, shapes_in, shapes_text, size_bytes
from core.flags.words import split_commands
from core.models.info import ModelInfo
from runners.job import Shape
from runners.records import Record

FormValue = bool | int | str | None
SPELLINGS = {name: flag for flag in FLAGS.values() for name in (flag.name, *flag.aliases)}
KNOWN = {name.lower(): name for name in (*SPELLINGS, *DROPPED, *REFUSED, "profile", "workspace")}
TF32_OFF = "NVIDIA_TF32_OVERRIDE=0"
COMPILER_VARIABLE = "__LUNOWUD"
ASSIGNMENT = re.compile(r"(?!\w*(?:PATH|DIR|DEVICES)=)([A-Z_][A-Z0-9_]*)=")
"""A variable that may change an engine. Those that name folders or pick a GPU do not."""
IO_FORMATS, PLAIN_FORMAT = ("inputIOFormats", "outputIOFormats"), "fp32:chw"
Argument = tuple[str, str | None, list[str]]
"""A flag's name, its value, and the loose words after it."""


class FlagSet(Record):
    """What was asked for, whatever the runner. Two sets with the same options are equal."""

    options: Options = Field(default_factory=dict)
    """Holds the first profile's bounds."""
    more_profiles: tuple[Options, ...] = ()
    """The bounds of --profile=1 and up."""
    notes: tuple[str, ...] = ()
    """What was dropped."""
    warnings: tuple[str, ...] = ()
    """Common mistakes that the text contains."""
    calibration_path: str = ""
    """The value of --calib as it was typed. `options` hold only the file's name."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FlagSet) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    @property
    def profiles(self) -> tuple[Options, ...]:
        """The bounds of each profile; the first may be empty."""
        return {name: self.options[name] for name in BOUND_FLAGS if name in self.options}, *self.more_profiles

    @property
    def text(self) -> str:
        """The canonical spelling, which parses back to an equal set."""
        if not self.more_profiles:
            return _spell(self.options)
        rest = {name: value for name, value in self.options.items() if name not in BOUND_FLAGS}
        profiles = [f"--profile={index} {_spell(bounds)}" for index, bounds in enumerate(self.profiles)]
        return " ".join([_spell(rest), *profiles]).strip()

    @property
    def skip_inference(self) -> bool:
        return "skipInference" in self.options

    @property
    def profile(self) -> int:
        """The profile that runs use."""
        index = int(self.options.get("useProfile", 0))
        if index >= len(self.profiles):
            raise Refused(f"--useProfile={index} names a profile that is not there. Define it with --profile={index}.")
        return index


def _spell(options: Options) -> str:
    return " ".join(flag.text(options[name]) for name, flag in FLAGS.items() if name in options)


def shape_hints(flags: FlagSet, model: ModelInfo) -> dict[str, Shape]:
    """Return each named input's shape: from --shapes, else opt, else max, else min. Refuses one that does not fit."""
    options = flags.profiles[flags.profile] | {"shapes": flags.options.get("shapes", "")}
    named: dict[str, Shape] = {}
    for flag in ("minShapes", "maxShapes", "optShapes", "shapes"):
        named |= by_input(flag, shapes_in(str(options.get(flag, ""))), model)
    return named | followers(named, model)


def _arguments(words: list[str]) -> list[Argument]:
    arguments: list[Argument] = []
    for word in words:
        name, equals, value = word.lstrip("-").partition("=")
        # A forum turns two dashes into one, and a route's knobs have one of their own.
        if word.startswith("--") or (word.startswith("-") and name.lower() in KNOWN):
            arguments.append((name, value if equals else None, []))
        elif arguments:
            arguments[-1][2].append(word)
        else:
            raise _unknown(word)
    return arguments


def _unknown(word: str) -> Refused:
    name = word.lstrip("-").partition("=")[0]
    close = difflib.get_close_matches(name.lower()[:80], KNOWN, n=1, cutoff=0.7)
    advice = f"Did you mean --{KNOWN[close[0]]}?" if close else "Flags are typed as for trtexec, such as --fp16."
    if (not close or "_" in name) and re.fullmatch(r"-[\w:]+=\w+", word):
        advice = f"For a build route, type --setBuildRoute={word}."
    return Refused(f"{word[:80]} is not a flag that trtdiff knows. {advice}")


def _read(flag: Flag, text: str) -> str:
    try:
        if value := flag.read(text.strip()):
            return value
        raise ValueError(f"a value, such as --{flag.name}={flag.example}")
    except ValueError as expected:
        raise Refused(f"--{flag.name} takes {expected}, and got {text[:120] or 'nothing'}.") from None


class _Reader:
    """Collects one command's arguments."""

    def __init__(self) -> None:
        self.options: Options = {}
        self.profiles: dict[int, Options] = {}
        self.profile = 0
        self.dropped: dict[str, None] = {}
        self.refused: dict[str, None] = {}
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.calibration_path = ""

    def take(self, name: str, value: str | None, loose: list[str]) -> None:
        if name in IO_FORMATS and not loose and set((value or "").split(",")) == {PLAIN_FORMAT}:
            self.notes.append(f"Dropped --{name}: {PLAIN_FORMAT} is the default for FP32 tensors.")
        elif name == "workspace":
            size = value or (loose.pop(0) if loose else "")
            if not re.fullmatch("[0-9]{1,8}", size):
                raise Refused(f"--workspace takes a number of MiB, such as 4096, and got {size[:80] or 'nothing'}.")
            self._take_value(FLAGS["memPoolSize"], f"workspace:{size}M", loose)
            self.notes.append(f"--workspace={size} is an old spelling of --memPoolSize=workspace:{size}M.")
        elif name in REFUSED:
            self.refused[name] = None
        elif name in DROPPED:
            # Loose words may be its value: a log's frame line does not quote paths that have spaces.
            is_value = loose and re.search(r"[./\\]|^\d+$", loose[-1])
            self._refuse_loose([word for word in loose if word.startswith("-") or not is_value])
            self.dropped[name] = None
        elif name == "profile":
            self._refuse_loose(loose)
            if not re.fullmatch("[0-9]{1,2}", value or "") or int(value or 0) >= MAX_PROFILES:
                raise Refused(f"--profile takes a number below {MAX_PROFILES}, and got {(value or 'nothing')[:80]}.")
            self.profile = int(value or 0)
            self.profiles.setdefault(self.profile, {})
        elif name not in SPELLINGS:
            raise _unknown(f"--{name}")
        elif (flag := SPELLINGS[name]).kind == "switch":
            self._refuse_loose(loose)
            if value is not None:
                self.warnings.append(f"trtexec ignores the value of a switch, so --{name}={value} turns it on.")
            self.options[flag.name] = True
        else:
            self._take_value(flag, value, loose)

    def _take_value(self, flag: Flag, value: str | None, loose: list[str]) -> None:
        if value is None and loose:
            value = loose.pop(0)
            self.warnings.append(f"trtexec itself takes only --{flag.name}=VALUE, with no space.")
        text = value or ""
        while loose and (flag.name == "setBuildRoute" or text.endswith(",")):
            text += " " + loose.pop(0)
        self._refuse_loose(loose)

        target = self.profiles.setdefault(self.profile, {}) if flag.name in BOUND_FLAGS else self.options
        earlier = target.get(flag.name)
        target[flag.name] = _read(flag, f"{earlier},{text}" if earlier and flag.repeats else text)
        if earlier not in (None, target[flag.name]) and not flag.repeats:
            self.warnings.append(f"--{flag.name} is given twice. The last one counts.")
        if flag.name == "memPoolSize":
            self.warnings += _unit_warnings(text)
        if flag.name == "calib":
            self.calibration_path = text.strip()

    @staticmethod
    def _refuse_loose(words: list[str]) -> None:
        if words:
            raise _unknown(words[0])

    def take_preamble(self, words: list[str], *, builds: bool) -> None:
        """Drop what stands before the program's name, but never silently where it may change the engine."""
        self.notes.append(f"Dropped the text before the program's name: {' '.join(words)[:200]}")
        for word in words:
            if word.startswith("--") and word[2:].partition("=")[0] in SPELLINGS:
                if not builds:
                    raise Refused(f"{word[:80]} is not part of a trtexec command. Paste only the flags.")
                self.warnings.append(f"{word[:80]} stands before the program's name, so it is not used.")
            elif variable := ASSIGNMENT.match(word):
                self.warnings.append(f"The variable {variable[1]} is not set here, so the engine may not be the same.")

    def finish(self) -> FlagSet:
        if self.refused:
            reasons = [f"{names} cannot be used here: {why}." for names, why in _by_reason(self.refused, REFUSED)]
            advice = (
                "To build with such flags on your own device, compare without them, export a bundle, and add them to "
                "the commands in its trtexec.sh."
            )
            raise Refused(" ".join([*reasons, advice]))
        notes = self.notes
        profiles = [self.profiles.get(index, {}) for index in range(max(self.profiles, default=0) + 1)]
        if len(profiles) > 1 and {} in profiles:
            raise Refused(f"--profile={profiles.index({})} has no shapes. Put --optShapes right after it.")
        if "loadEngine" in self.dropped and self.options.pop("skipInference", False):
            notes.append("Dropped --skipInference: the command with --loadEngine runs the engine.")
        notes += [f"Dropped {names}: {reason}." for names, reason in _by_reason(self.dropped, DROPPED)]
        return FlagSet(
            options=self.options | profiles[0],
            more_profiles=tuple(profiles[1:]),
            notes=tuple(notes),
            calibration_path=self.calibration_path,
            warnings=(*self.warnings, *_combination_warnings(self.options)),
        )


def _by_reason(names: Collection[str], reasons: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for reason in dict.fromkeys(reasons[name] for name in names):
        yield ", ".join(f"--{name}" for name in names if reasons[name] == reason), reason


def _unit_warnings(pools: str) -> Iterator[str]:
    for size in pairs(pools).values():
        if unit := re.fullmatch(r"([0-9.]+)([KMG])[A-Z]+", size.strip().upper()):
            yield (
                f"trtexec takes only the last letter as the unit, so {size} means {size_bytes(size.strip()):,} "
                f"bytes, here too. You probably want {unit[1]}{unit[2]}."
            )


def _combination_warnings(options: Options) -> Iterator[str]:
    if options.keys() & {"int8", "best"} and not options.keys() & {"calib", "quantize"}:
        yield (
            "INT8 needs Q/DQ nodes in the model. Without those or calibration, trtexec makes up scales and its "
            "outputs mean nothing; trtdiff does not build such an engine."
        )
    if "stronglyTyped" in options and "convertGraph" not in options and options.keys() & {"fp16", "bf16"}:
        yield "TensorRT 10 ignores --fp16 and --bf16 with --stronglyTyped. Add --convertGraph to convert the graph."
    constrained = options.get("precisionConstraints", "none") != "none"
    if not constrained and options.keys() & {"layerPrecisions", "layerOutputTypes"}:
        yield "Per-layer types have no effect without --precisionConstraints=obey or prefer."


def parse_flags(text: str) -> FlagSet:
    """Read flags, or a whole pasted trtexec command. "" and "default" are the default build."""
    before, commands = split_commands(text)
    if commands[0][:1] == ["default"]:
        del commands[0][0]
    if not before and (advice := polygraphy_advice(commands[0])):
        raise Refused(advice)
    reader = _Reader()
    for part in before, *commands:
        if any(re.match(rf"(--env=)?{COMPILER_VARIABLE}=", word) for word in part):
            raise Refused(
                f"The variable {COMPILER_VARIABLE} changes the engine, and a flag set cannot set it. Put it under "
                "`environment` for a runner of your own in the settings file, or on TensorRT 11.1 and later use "
                "--setBuildRoute."
            )
        while TF32_OFF in part:
            part.remove(TF32_OFF)
            reader.options["noTF32"] = True
    arguments = _without_echoes(map(_arguments, commands))
    if before:
        reader.take_preamble(before, builds=any(name == "onnx" for name, _, _ in arguments))
    for argument in arguments:
        reader.take(*argument)
    return reader.finish()


def _without_echoes(commands: Iterable[list[Argument]]) -> list[Argument]:
    """Join the commands' arguments. A log repeats its command in its first and last lines, and that counts once."""
    distinct: dict[tuple[bool, str], list[Argument]] = {}
    for command in commands:
        used = " ".join(" ".join([name, value or "", *loose]) for name, value, loose in command if name not in DROPPED)
        distinct.setdefault((any(name == "onnx" for name, _, _ in command), used), command)
    if sum(builds for builds, _ in distinct) > 1:
        raise Refused("The text holds several build commands, and a flag set is one build. Add them one at a time.")
    return [argument for command in distinct.values() for argument in command]


def _changed(flags: FlagSet, changes: Mapping[str, FormValue]) -> FlagSet:
    options = dict(flags.options)
    for name, value in changes.items():
        flag = SPELLINGS.get(name.lstrip("-–—"))
        if flag is None:
            raise _unknown(name)
        text = "" if value is None or value is False else str(value).strip()
        if flag.kind == "switch" and text.lower() not in ("", "off", "false", "0", "on", "true", "1"):
            raise Refused(f"--{flag.name} is a switch: it takes on or off, and got {text[:80]}.")
        if not text or (flag.kind == "switch" and text.lower() in ("off", "false", "0")):
            options.pop(flag.name, None)
        else:
            options[flag.name] = flag.kind == "switch" or _read(flag, text)
            # The canonical spelling hides the mistake, so no cell could warn of it later.
            if flag.name == "memPoolSize" and (warning := next(_unit_warnings(text), None)):
                raise Refused(warning)
    return flags.replace(options=options)


def with_options(options: Mapping[str, FormValue]) -> str:
    """Return the text for a form's fields, by flag name. None, False and "" leave a flag out."""
    return _changed(FlagSet(), options).text


def merge(base_text: str, extra_text: str) -> str:
    """Return both sets as one. Where both give a flag, the later value replaces the earlier."""
    base, extra = parse_flags(base_text), parse_flags(extra_text)
    return FlagSet(options=base.options | extra.options, more_profiles=extra.more_profiles or base.more_profiles).text


def sweep(base_text: str, flag: str, values: Iterable[FormValue]) -> list[str]:
    """Return the base once for each distinct value of one flag. A switch takes on and off."""
    base = parse_flags(base_text)
    return list(dict.fromkeys(_changed(base, {flag: value}).text for value in values))


def batch_profile(model: ModelInfo, sample_shapes: Mapping[str, Shape], n: int, pinned: bool = False) -> str:
    """Return the flags for "min 1, opt = max = n" samples a run, or for min = opt = max = n when pinned."""
    samples = {
        tensor.name: sample_shapes[tensor.name]
        for tensor in model.inputs
        if is_dynamic(tensor) and not tensor.is_shape_tensor and sample_shapes.get(tensor.name)
        if not isinstance(declared_shape(tensor, len(sample_shapes[tensor.name]))[0], int)
    }
    if not samples:
        raise Refused("No input of this model has a dynamic batch. Export it with a dynamic first dimension.")
    if n < 1:
        raise Refused(f"A batch holds at least 1 sample, and got {n}.")
    # A free first axis of another length than the first input's counts something else, such as points.
    batch = next(iter(samples.values()))[0]

    def stacked(copies: int) -> str:
        return shapes_text({name: (copies * batch, *s[1:]) for name, s in samples.items() if s[0] == batch})

    return with_options(dict(zip(BOUND_FLAGS, map(stacked, (n if pinned else 1, n, n)), strict=True)))
