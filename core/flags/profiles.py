"""Works out the optimization profiles and the run batch from shape flags, a model and one sample."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType

from core.errors import Refused
from core.flags.flag import Options
from core.flags.inputs import by_input, check_fit, declared_shape, is_dynamic
from core.flags.parse import FlagSet
from core.flags.table import BOUND_FLAGS
from core.flags.values import shapes_in
from core.models.info import ModelInfo, TensorInfo
from core.wording import shape_text
from runners.job import Shape, ShapeRange

MAX_COPIES = 4096
Profile = dict[str, ShapeRange]
Spans = Mapping[str, ShapeRange]
NO_SPANS: Spans = MappingProxyType({})
SizeRange = tuple[int, ...]
"""One dimension's min, opt and max."""


@dataclass(frozen=True)
class ShapePlan:
    profiles: tuple[Profile, ...]
    run_shapes: dict[str, Shape]
    """The shapes of the dynamic inputs. For a shape tensor, its values."""
    copies: int
    batched: tuple[str, ...]
    notes: tuple[str, ...]


def range_text(bounds: ShapeRange) -> str:
    if bounds.min == bounds.opt == bounds.max:
        return f"min = opt = max = {shape_text(bounds.opt)}"
    return f"min {shape_text(bounds.min)}, opt {shape_text(bounds.opt)}, max {shape_text(bounds.max)}"


def _holds(bounds: ShapeRange, shape: Shape) -> bool:
    if not len(bounds.min) == len(shape) == len(bounds.max):
        return False
    return all(low <= size <= high for low, size, high in zip(bounds.min, shape, bounds.max, strict=True))


def _point(shape: Shape) -> ShapeRange:
    return ShapeRange(min=shape, opt=shape, max=shape)


class _Planner:
    def __init__(self, flags: FlagSet, model: ModelInfo, samples: Mapping[str, Shape], spans: Spans) -> None:
        self.flags, self.model, self.samples, self.spans = flags, model, samples, spans
        self.inputs = {tensor.name: tensor for tensor in model.inputs}
        self.notes: list[str] = []
        self.asked = self._given("shapes", flags.options)

    def _given(self, flag: str, options: Options) -> dict[str, Shape]:
        shapes = by_input(flag, shapes_in(str(options.get(flag, ""))), self.model)
        for name in [name for name in shapes if not is_dynamic(self.inputs[name])]:
            self.notes.append(f"The shape given for {name} changes nothing: the model fixes it.")
            del shapes[name]
        return shapes

    def _sample(self, tensor: TensorInfo) -> Shape:
        """A build that never runs may have no sample. Then free dimensions are 1, as in trtexec."""
        if tensor.name in self.samples:
            return self.samples[tensor.name]
        if tensor.is_shape_tensor or tensor.shape is None:
            what = "values" if tensor.is_shape_tensor else "dimensions"
            raise Refused(f"Nothing gives the {what} of the input {tensor.name}. Name it in --shapes.")
        return tuple(size if isinstance(size, int) else 1 for size in declared_shape(tensor, 0))

    def _named(self, bounds: Options, runs: bool) -> Profile:
        """Return the ranges that the flags give, with missing bounds filled as trtexec does."""
        low, opt, high = (self._given(flag, bounds) for flag in BOUND_FLAGS)
        ranges = {name: _point(shape) for name, shape in self.asked.items()} if runs else {}
        for name, middle in (low | high | opt).items():
            found = ranges[name] = ShapeRange(min=low.get(name, middle), opt=middle, max=high.get(name, middle))
            if not _holds(found, middle):
                raise Refused(f"The profile of {name} needs min ≤ opt ≤ max in each dimension: {range_text(found)}.")
            if not (name in low and name in opt and name in high):
                self.notes.append(f"The missing bounds of {name} are filled as trtexec does: {range_text(found)}.")
        return ranges

    def _shared_sizes(self, named: Profile) -> tuple[dict[str, SizeRange], dict[int, SizeRange]]:
        """Return the ranges that other inputs follow: by symbolic dimension, and by the sample's own batch."""
        symbols: dict[str, SizeRange] = {}
        batches: dict[int, SizeRange] = {}
        for name, tensor in self.inputs.items():
            if tensor.is_shape_tensor:
                continue
            own = self.samples.get(name, (1,))[:1]
            bounds = named.get(name)
            sizes = list(zip(bounds.min, bounds.opt, bounds.max, strict=True)) if bounds else []
            declared = declared_shape(tensor, len(sizes))
            symbols = {key: size for key, size in zip(declared, sizes, strict=False) if isinstance(key, str)} | symbols
            if not own or not declared:
                continue
            if not isinstance(declared[0], int):
                if sizes:
                    batches.setdefault(own[0], sizes[0])
            elif name in self.samples and declared[0] != own[0]:
                batches.setdefault(own[0], (declared[0],) * 3)
        return symbols, batches

    def _complete(self, named: Profile) -> Profile:
        """Add the dynamic inputs that the flags leave out."""
        symbols, batches = self._shared_sizes(named)
        profile = {}
        for name, tensor in self.inputs.items():
            if name in named:
                profile[name] = named[name]
            elif tensor.is_shape_tensor:
                profile[name] = self.spans.get(name) or _point(self._sample(tensor))
            elif is_dynamic(tensor):
                sample = self._sample(tensor)
                span = self.spans.get(name) or _point(sample)
                sizes: list[SizeRange] = []
                for axis, (declared, size) in enumerate(zip(declared_shape(tensor, len(sample)), sample, strict=False)):
                    if isinstance(declared, int):
                        sizes.append((declared,) * 3)
                    else:
                        shared = symbols.get(declared or "") or (batches.get(size) if axis == 0 else None)
                        sizes.append(shared or (span.min[axis], size, span.max[axis]))
                low, opt, high = (tuple(size[bound] for size in sizes) for bound in range(3))
                profile[name] = ShapeRange(min=low, opt=opt, max=high)
        return profile

    def profile(self, index: int) -> Profile:
        named = self._named(self.flags.profiles[index], runs=index == self.flags.profile)
        profile = self._complete(named)
        for name in [name for name in profile if named and name not in named]:
            self.notes.append(f"The flags do not name {name}, which gets {range_text(profile[name])}.")
        return profile

    def _copies_of(self, name: str, wanted: Shape) -> int:
        """How many of the sample make up the wanted first dimension; 1 where they cannot."""
        sample = self.samples.get(name)
        if self.inputs[name].is_shape_tensor or not sample or not wanted or not sample[0] or wanted[0] % sample[0]:
            return 1
        return max(wanted[0] // sample[0], 1)

    def run(self, profile: Profile) -> tuple[dict[str, Shape], dict[str, int]]:
        """Return the shape that each input runs with, and how many samples that stacks."""
        asked = {name: _point(shape) for name, shape in self.asked.items()}
        values = {name: bounds for name, bounds in profile.items() if self.inputs[name].is_shape_tensor}
        wanted = {name: bounds.opt for name, bounds in (self._complete(values | asked) if asked else profile).items()}
        for name, tensor in self.inputs.items():
            wanted.setdefault(name, tuple(size for size in tensor.shape or () if isinstance(size, int)))
        copies = {name: self._copies_of(name, wanted[name]) for name in self.inputs}
        if self.flags.skip_inference:
            return wanted, copies
        shapes = {}
        for name, tensor in self.inputs.items():
            sample = self.samples.get(name, wanted[name])
            shape = shapes[name] = (sample[0] * copies[name], *sample[1:]) if sample else sample
            if name in profile:
                self._check_run(name, shape, wanted[name], profile[name])
                self._check_span(name, copies[name], profile[name])
            else:
                check_fit("The input data", tensor, shape)
        return shapes, copies

    def _check_span(self, name: str, copies: int, bounds: ShapeRange) -> None:
        if span := self.spans.get(name):
            ends = [(shape[0] * copies, *shape[1:]) for shape in (span.min, span.max)]
            if not all(_holds(bounds, shape) for shape in ends):
                raise Refused(
                    f"The samples of {name} range from {shape_text(ends[0])} to {shape_text(ends[1])}, outside its "
                    f"profile ({range_text(bounds)}). Widen the profile, or leave out the shape flags."
                )

    def _check_run(self, name: str, shape: Shape, wanted: Shape, bounds: ShapeRange) -> None:
        fed, asked = shape_text(shape), shape_text(wanted)
        if not _holds(bounds, shape):
            raise Refused(
                f"The input {name} would run as {fed}, outside its profile ({range_text(bounds)}). "
                "Widen the profile. Every cell gets the same inputs, so another size needs a new comparison."
            )
        if shape != wanted and name in self.asked:
            raise Refused(
                f"--shapes asks for {name} as {asked}, but its data has the shape {fed}. Change one of the two."
            )
        if shape != wanted:
            self.notes.append(f"{name} runs as {fed}, the size of its data, and not as {asked}.")


def plan_shapes(flags: FlagSet, model: ModelInfo, samples: Mapping[str, Shape], spans: Spans = NO_SPANS) -> ShapePlan:
    """`samples` has each input's shape in one sample, and each shape tensor's values. `spans` has those that vary."""
    planner = _Planner(flags, model, samples, spans)
    profiles = [planner.profile(index) for index in range(len(flags.profiles))]
    profile = profiles[flags.profile]
    shapes, copies = planner.run(profile)
    stacked = {name: count for name, count in copies.items() if count > 1}
    most = max(stacked.values(), default=1)
    if not flags.skip_inference:
        if len(set(stacked.values())) > 1:
            batches = ", ".join(f"{count} for {name}" for name, count in stacked.items())
            raise Refused(f"The inputs would hold different numbers of samples: {batches}. Give them the same batch.")
        if most > MAX_COPIES:
            raise Refused(f"A run would stack {most:,} samples; the limit is {MAX_COPIES:,}. Lower it with --shapes.")
    return ShapePlan(
        profiles=tuple(profiles) if profile else (),
        run_shapes={name: shapes[name] for name in profile},
        copies=most,
        batched=tuple(stacked),
        notes=tuple(dict.fromkeys(planner.notes)),
    )
