"""Find the tensors that FP16 cannot hold, to tell a model's own overflow from a fault of TensorRT's."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from core.child import in_child
from runners.records import Record

FP16_MAX = 65504.0
_NEAR_FP32_MAX = 3.38e38

Sample = Mapping[str, Path]
"""One inference: input name to .npy file. Types that NumPy lacks are stored as float32."""


class Overflow(Record):
    """A tensor with finite values beyond FP16's range."""

    node: str
    """The node that computes it or, for a weight or an input, the first that reads it."""
    op_type: str
    tensor: str
    peak: float
    """The largest finite magnitude over all samples."""

    @property
    def is_mask(self) -> bool:
        """Whether it holds FP32's extreme, as attention masks do: harmless unless it is multiplied by zero."""
        return self.peak >= _NEAR_FP32_MAX


def fp16_overflows(path: Path, samples: Sequence[Sample]) -> list[Overflow]:
    """Run the model in FP32 on the CPU, and list what passes FP16's range, in graph order.

    Of a loop or a branch, the weights and results are checked, and not the tensors in between.
    """
    found: list[Overflow] = in_child(
        "core.models.graph.peaks:fp16_overflows", path, [dict(sample) for sample in samples], doing="The range check"
    )
    return found
