"""The tensors that FP16 cannot hold. They show that an overflow is the model's fault and not TensorRT's."""

from collections.abc import Mapping
from pathlib import Path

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
