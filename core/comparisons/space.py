"""The disk space that pictures need. It is said, and checked, before they are preprocessed."""

import logging
import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from core.errors import Refused
from core.home import Home
from core.inputs.recipes import Recipe, picture_input
from core.models.info import ModelInfo, TensorInfo
from core.wording import counted, megabytes_text

WORTH_SAYING_BYTES = 10_000_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Space:
    pictures: int
    input_bytes: int
    output_bytes: int
    """Both are for one picture. An output's free dimensions count as 1."""
    free_bytes: int

    @property
    def needed_bytes(self) -> int:
        """With the reference's outputs."""
        return self.pictures * (self.input_bytes + self.output_bytes)

    @property
    def sentence(self) -> str:
        needed, each, more, free = (
            megabytes_text(size / 1e6)
            for size in (
                self.needed_bytes,
                self.input_bytes + self.output_bytes,
                self.pictures * self.output_bytes,
                self.free_bytes,
            )
        )
        return (
            f"{counted(self.pictures, 'picture')} will need at least {needed} on disk ({each} each), "
            f"and {more} more for each cell that runs. {free} is free."
        )


def _bytes_of(info: TensorInfo, shape: Sequence[object]) -> int:
    item_bytes = np.dtype(info.dtype).itemsize if info.dtype in np.sctypeDict else 1
    return item_bytes * math.prod(size for size in shape if isinstance(size, int))


def space_for(home: Home, model: ModelInfo, recipe: Recipe, pictures: int) -> Space:
    target = picture_input(model)
    assert target
    declared = target.shape or ()
    batch = declared[0] if len(declared) == 4 and isinstance(declared[0], int) and declared[0] > 0 else 1
    return Space(
        pictures,
        _bytes_of(target, recipe.shape) if home.files.shared else math.prod(recipe.shape),
        sum(_bytes_of(info, info.shape or ()) for info in model.outputs) // batch,
        shutil.disk_usage(home.files.folder).free,
    )


def announce(space: Space) -> None:
    """Raises Refused if the pictures cannot fit."""
    if space.needed_bytes > space.free_bytes:
        raise Refused(f"No space left for this on the disk. {space.sentence} Make room, or use fewer pictures.")
    if space.needed_bytes >= WORTH_SAYING_BYTES:
        log.warning("%s", space.sentence)
