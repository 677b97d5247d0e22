"""How far a tensor may be off, for the precision that was really used."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from core.models.info import Precision


@dataclass(frozen=True)
class TensorTolerance:
    """Every limit is a share of the reference's size."""

    match: float
    """Relative L2 error up to which an output matches."""
    wrong: float
    """Relative L2 error from which an output or a picture is wrong, and a column that is far worse than the rest."""
    element: float = 0.5
    """Error from which one element is wrong, beside its own size or that of its surroundings."""
    flipped: float = 0.02
    """Share of an integer or boolean output that may differ without being wrong."""
    whole: float | None = None
    """A lower `match` for the error of the whole output, where the model's control shows that rounding costs less."""
    noise: float = 0.0
    """The relative L2 error of the model's control, where that is known."""

    def __post_init__(self) -> None:
        if not (self.match >= 0 and self.flipped >= 0 and self.wrong > 0 and self.element > 0):
            raise ValueError("match and flipped must be 0 or more, and wrong and element must be above 0")
        if self.match > self.wrong:
            raise ValueError("match must not be above wrong")

    def scaled(self, factor: float) -> TensorTolerance:
        """Multiply the limits from which an output is wrong."""
        wrong, element, flipped = (factor * limit for limit in (self.wrong, self.element, self.flipped))
        return replace(self, match=min(self.match, wrong), wrong=wrong, element=element, flipped=flipped)

    @property
    def whole_match(self) -> float:
        return self.match if self.whole is None else self.whole

    @property
    def part_match(self) -> float:
        """One column or picture scatters more than the whole does."""
        return min(3 * self.match, self.wrong)

    @property
    def element_match(self) -> float:
        """The worst of a million healthy elements is about five times the typical one."""
        return min(10 * self.match, self.element)

    @property
    def slice_noise(self) -> float:
        """The worst row of a control can be six times its average, and a correct engine five times its control."""
        return 30 * self.noise

    @property
    def negligible(self) -> float:
        """Below this, values may underflow or be nothing but rounding noise."""
        return self.match / 100


TOLERANCES: Mapping[Precision, TensorTolerance] = {
    "fp32": TensorTolerance(match=1e-4, wrong=0.05, element=0.25, flipped=0.01),
    "tf32": TensorTolerance(match=5e-3, wrong=0.1, element=0.5, flipped=0.02),
    "fp16": TensorTolerance(match=1e-2, wrong=0.1, element=0.5, flipped=0.02),
    "bf16": TensorTolerance(match=3e-2, wrong=0.1, element=0.8, flipped=0.05),
    "quantized": TensorTolerance(match=5e-2, wrong=0.3, element=2.0, flipped=0.1),
}

ALWAYS_MATCHES = 1e-5
ALWAYS_WITHIN, NEVER_BEYOND = 3, 10
"""A run may be this many times as far off as its control and match. Between the two, the usual limit decides."""


def fitted_limit(usual: float, control: float, lowest: float, highest: float) -> float:
    """Return the limit of a match beside a control's error, to two digits."""
    limit = min(max(usual, ALWAYS_WITHIN * control), NEVER_BEYOND * control, highest)
    return float(f"{max(limit, lowest):.2g}")


def fitted(usual: TensorTolerance, control_l2: float | None, widening: float) -> TensorTolerance:
    """Fit the limits to a control. The relative L2 error from which an output is wrong never changes."""
    widest = TOLERANCES["quantized"]
    limit = fitted_limit(usual.match, control_l2, ALWAYS_MATCHES, widest.match) if control_l2 else usual.match
    return replace(
        usual,
        match=max(limit, usual.match),
        whole=limit if limit < usual.match else None,
        noise=control_l2 or 0.0,
        element=min(widening * usual.element, widest.element),
        flipped=min(widening * usual.flipped, widest.flipped),
    )
