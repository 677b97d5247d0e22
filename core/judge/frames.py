"""Lines one run's outputs up with another's, although the two may have used batches of different sizes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Callable, Generic, Iterator, Mapping, NamedTuple, Sequence, Tuple, TypeVar

from core.detections.boxes import Detections
from core.detections.decode import Outputs, decode
from core.judge.padding import Padding
from core.judge.task import Task
from core.tensors.chunks import Array

T = TypeVar("T")
Key = Tuple[int, ...]


class Inference(NamedTuple):
    samples: Sequence[int]
    """The sample at each position of the batch."""
    outputs: Outputs


class LazyOutputs(Mapping[str, Array]):
    """Outputs in files. A file is mapped into memory only while it is read, since each map holds it open."""

    def __init__(self, files: Mapping[str, str], load: Callable[[str], Array]) -> None:
        self._files, self._load = files, load

    def __getitem__(self, name: str) -> Array:
        return self._load(self._files[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)

    def __eq__(self, other: object) -> bool:
        """Outputs are equal if they are the same files, which need not be read for that."""
        return isinstance(other, LazyOutputs) and (self._files, self._load) == (other._files, other._load)


class Part(NamedTuple):
    """One picture's share of an output."""

    outputs: Outputs
    name: str
    rows: slice | None = None
    padding: Padding | None = None
    samples: Sequence[int] = ()

    def whole(self) -> Array:
        array = self.outputs[self.name]
        return array if self.rows is None else array[self.rows]

    def read(self) -> Array:
        """Read what is judged: all but the padding."""
        return self.padding.removed_from(self.whole(), self.samples) if self.padding else self.whole()


@dataclass
class Frames(Generic[T]):
    """A run's answers, by the samples that they answer."""

    first: dict[Key, T] = field(default_factory=dict)
    repeats: list[tuple[Key, T]] = field(default_factory=list)
    """Further answers for a picture that fills several positions."""

    def add(self, key: Key, answer: T) -> None:
        if key in self.first:
            self.repeats.append((key, answer))
        else:
            self.first[key] = answer

    def beside(self, reference: Frames[T]) -> list[tuple[T, T]]:
        """Pair the reference's answers with these, where both have one."""
        return [(answer, self.first[key]) for key, answer in reference.first.items() if key in self.first]

    def repeats_beside(self, reference: Frames[T]) -> list[tuple[T, T]]:
        """Pair the reference's answers with the repeats."""
        return [(reference.first[key], answer) for key, answer in self.repeats if key in reference.first]


def split_output(run: Sequence[Inference], task: Task, name: str) -> Frames[Part]:
    """Split one output by picture. Where that cannot be done, a whole batch is one answer."""
    frames: Frames[Part] = Frames()
    padding = task.padding if task.padding and name in task.padding.outputs else None
    for samples, outputs in run:
        if name not in outputs:
            continue
        if task.samples_are_pictures and len(samples) > 1 and outputs[name].shape[:1] == (len(samples),):
            for position, sample in enumerate(samples):
                frames.add((sample,), Part(outputs, name, slice(position, position + 1), padding, (sample,)))
        else:
            frames.add(tuple(samples), Part(outputs, name, None, padding, samples))
    return frames


def is_same_run(first: Sequence[Inference], second: Sequence[Inference]) -> bool:
    """Whether two runs have the very same stored outputs."""
    are_stored = all(isinstance(batch.outputs, LazyOutputs) for batch in (*first, *second))
    return are_stored and list(first) == list(second)


def decode_run(run: Sequence[Inference], task: Task) -> Frames[Detections]:
    """Decode every position. Keys are the sample and the picture within it. Raises Undecodable."""
    assert task.decoder and task.size
    frames: Frames[Detections] = Frames()
    pictures = task.pictures_per_sample
    for samples, outputs in run:
        for position, detections in enumerate(decode(task.decoder, outputs, len(samples) * pictures, task.size)):
            frames.add((samples[position // pictures], position % pictures), detections)
    return frames
