"""Make the graph that a cell builds in place of the user's model."""

from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path

import onnx_ir as ir

from core.errors import Refused
from core.models.conversion import AUTO, Conversion, ConversionReport, Kept, Target
from core.models.graph import files
from core.models.graph.evaluation import CannotRun
from core.models.graph.keeping import Keeper, named_nodes
from core.models.graph.peaks import fp16_overflows
from core.models.graph.precision import narrow
from core.models.graph.quantizing import keep_quantized, quantizable, quantize
from core.models.ranges import Sample


def convert(path: Path, conversion: Conversion, out: Path, samples: Sequence[Sample] = ()) -> ConversionReport:
    """Write the converted model to `out`; past 2 GB its weights go beside it, in `out`'s name plus ".data"."""
    converter, auto = Converter(path, conversion.to, samples), AUTO in conversion.keep_fp32
    kept = converter.kept(named_nodes(converter.model, conversion.keep_fp32), auto=auto)
    if auto and converter.unmeasured:
        raise Refused(f"--keepFP32=auto has to run the model, so name the nodes instead. {converter.unmeasured}")
    files.save(converter.converted(kept), out)
    warning = f"It is not known whether the results of the FP32 nodes fit FP16. {converter.unmeasured}"
    return ConversionReport(kept=kept, warnings=(warning,) if converter.unmeasured else ())


class Converter:
    """Converts one model with any set of FP32 nodes. What it measures on the samples is measured once."""

    def __init__(self, path: Path, to: Target, samples: Sequence[Sample]) -> None:
        self.model = files.load(path)
        self.unmeasured: str | None = None
        """Why the model's values could not be measured."""
        self._path, self._to, self._samples = path, to, samples
        self._keeper = Keeper(self.model, self._overflowing) if to == "fp16" else None

    def kept(self, names: Collection[str], *, auto: bool = False) -> Kept:
        """Return these nodes, and all others that must then stay in FP32."""
        if self._keeper:
            return self._keeper.kept(names, auto=auto)
        return {node.name: "asked" for node in self.model.graph.all_nodes() if node.name and node.name in names}

    def converted(self, kept: Collection[str]) -> ir.Model:
        if self._to != "int8":
            return narrow(self.model.clone(), self._to, kept)
        model = self._quantized.clone()
        keep_quantized(model, set(quantizable(self.model)).difference(kept))
        return model

    @cached_property
    def _quantized(self) -> ir.Model:
        return quantize(self.model, self._samples)

    def _overflowing(self) -> list[str]:
        try:
            return [overflow.tensor for overflow in fp16_overflows(self._path, self._samples)]
        except CannotRun as reason:
            self.unmeasured = str(reason)
            return []
