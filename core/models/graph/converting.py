"""Make the graph that a cell builds in place of the user's model."""

from collections.abc import Sequence
from pathlib import Path

from core.errors import Refused
from core.models.conversion import AUTO, Conversion, ConversionReport
from core.models.graph import files
from core.models.graph.evaluation import CannotRun
from core.models.graph.keeping import kept_nodes
from core.models.graph.peaks import fp16_overflows
from core.models.graph.precision import narrow
from core.models.ranges import Sample


def convert(path: Path, conversion: Conversion, out: Path, samples: Sequence[Sample] = ()) -> ConversionReport:
    """Write the converted model to `out`; past 2 GB its weights go beside it, in `out`'s name plus ".data"."""
    model, warnings = files.load(path), []

    def overflowing() -> list[str]:
        try:
            return [overflow.tensor for overflow in fp16_overflows(path, samples)]
        except CannotRun as reason:
            if AUTO in conversion.keep_fp32:
                raise Refused(f"--keepFP32=auto has to run the model, so name the nodes instead. {reason}") from None
            warnings.append(f"It is not known whether the results of the FP32 nodes fit FP16. {reason}")
            return []

    kept = kept_nodes(model, conversion, overflowing)
    files.save(narrow(model, conversion.to, kept), out)
    return ConversionReport(kept=kept, warnings=tuple(warnings))
