"""What a cell's job is asked to do, and the keys under which its three steps are reused.

Each key covers the one before it and everything else that can change the step's result.
"""

import functools
import importlib.metadata
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from core.flags.effective import Effective
from core.records import Hash, ModelFiles, Script
from core.store.versions import code_version
from runners.execute import WORKER
from runners.gpus import Gpu
from runners.installations import Installation
from runners.launch import Limits
from runners.records import Record, digest

CONVERTER = Path(__file__).parent.parent / "models"
MAX_CONVERSION_SAMPLES = 64

T = TypeVar("T")


def spread_over(samples: Sequence[T], limit: int = MAX_CONVERSION_SAMPLES) -> Sequence[T]:
    """Return at most this many samples, at even distances."""
    return samples[:: max(1, math.ceil(len(samples) / limit))]


@functools.cache
def _onnx_versions() -> list[str]:
    return [importlib.metadata.version(name) for name in ("onnx", "onnx-ir", "onnxruntime")]


class CellJob(Record):
    installation: Installation
    model: ModelFiles | None = None
    script: Script | None = None
    arguments: str = ""
    effective: Effective | None = None
    plugins: dict[str, Hash] = {}
    samples: tuple[dict[str, Hash], ...] = ()
    batches: tuple[tuple[int, ...], ...] = ()
    conversion_samples: tuple[dict[str, Hash], ...] = ()
    """The inputs on which a conversion measures the model's values, also where the engine is not run."""
    fresh: bool = False
    """Build even where an engine is stored."""
    limits: Limits

    @property
    def rounds(self) -> bool:
        """Whether the CPU runs the graph with a narrower type's rounding."""
        effective = None if self.installation.runner.uses_gpu else self.effective
        return bool(effective and (effective.rounding or effective.conversion))

    def prepare_key(self) -> str:
        conversion = self.effective and self.effective.conversion
        # On the CPU, the same code repairs a graph that ONNX Runtime refuses.
        changes_graph = conversion or not self.installation.runner.uses_gpu
        converter = (code_version(CONVERTER), _onnx_versions(), self.conversion_samples) if changes_graph else None
        return digest("prepare", self.model, conversion, converter)

    def build_key(self, gpu: Gpu | None, converted: ModelFiles | None = None) -> str:
        """Once the converted graph is known it stands for the first step, so other inputs seldom need a new engine."""
        what = self.effective.settings if self.effective else (self.script, self.arguments)
        where = self.installation.build_id, code_version(WORKER), gpu and (gpu.name, gpu.driver)
        rounding = [self.effective and self.effective.rounding, code_version(CONVERTER)] if self.rounds else []
        return digest("build", converted or self.prepare_key(), what, self.plugins, where, *rounding)

    def run_key(self, gpu: Gpu | None) -> str:
        """This is also the key of the whole job."""
        how = self.batches and self.effective and (self.effective.profile, self.effective.batched)
        return digest("run", self.build_key(gpu), self.samples, self.batches, how)
