"""What the judge is told about a comparison's samples."""

import re

import numpy as np

from core.judge.padding import Padding
from core.models.info import TensorInfo
from core.records import Comparison, Inputs
from core.store.files import Files

ATTENTION_MASK = r"(attention|attn|input)_mask(:0|\.\d+)?"
ONE_VALUE_A_TOKEN = r"start|end|token"


def sample_name(inputs: Inputs, number: int) -> str:
    """Name the sample that has this number, counting from 0. Every page and message takes the name from here."""
    sample = inputs.samples[number]
    return sample.picture.name if sample.picture else sample.name or f"sample {number + 1}"


def padding_of(files: Files, comparison: Comparison) -> Padding | None:
    """Read the attention mask. None if the model takes none, it hides nothing, or its files were left behind."""
    assert comparison.model
    model, samples = comparison.model.info, comparison.inputs.samples
    name = next((info.name for info in model.inputs if re.fullmatch(ATTENTION_MASK, info.name, re.I)), None)
    # The outputs of a model with a decoder count other tokens than its mask does.
    if name is None or any(info.name.startswith("decoder_") for info in model.inputs):
        return None
    if not all(name in sample.tensors and files.has(sample.tensors[name]) for sample in samples):
        return None
    spans = []
    for sample in samples:
        mask = files.array(sample.tensors[name])
        if mask.ndim != 2 or not np.isin(mask, (0, 1)).all():
            return None
        tokens, length = [np.flatnonzero(row) for row in mask], mask.shape[1]
        spans.append(tuple((int(at[0]), int(at[-1]) + 1, length) if len(at) else (0, 0, length) for at in tokens))
    if all(stop - start == length for rows in spans for start, stop, length in rows):
        return None
    return Padding(name, tuple(info.name for info in model.outputs if _may_count_tokens(info)), tuple(spans))


def _may_count_tokens(output: TensorInfo) -> bool:
    """A pooled embedding can be as wide as the mask is long."""
    if output.shape is None or len(output.shape) != 2:
        return output.shape is None or len(output.shape) > 2
    is_pooled = re.search("embed|pool", output.name, re.I)
    return not is_pooled and (isinstance(output.shape[1], str) or bool(re.search(ONE_VALUE_A_TOKEN, output.name, re.I)))
