"""The fields that may leave in an export or a link. A field that is not listed here keeps its default.

List each new field of a stored record under one rule. If it shows others something new, say so in `outgoing.py`.

kept          Numbers, hashes, trtdiff's own words, names of tensors and nodes, and records that have their own row.
scrubbed      Free text. Paths, hosts and secrets are taken out.
name          Text that tells things apart. It is scrubbed, and names that differed still differ.
log           The hash of a text file. A scrubbed copy goes out.
picture_name  A name with the pictures, and a number without them.
sample_name   A name with the inputs, and none without them.
metadata      Only what trtdiff needs to read the outputs.
with_model    Kept with the model, and left out without it.
never         Left out.
"""

from core.flags.effective import Effective
from core.inputs.recipes import Recipe
from core.models.conversion import Conversion
from core.models.info import ModelInfo, TensorInfo
from core.models.rounding import Rounding
from core.records import (
    Annotations,
    Batch,
    Cell,
    Comparison,
    Conclusion,
    Inputs,
    Logged,
    Measurement,
    ModelFiles,
    Options,
    Picture,
    Result,
    Sample,
    Script,
    StoredModel,
    View,
)
from runners.execute import Progress
from runners.job import BuildSettings, ShapeRange
from runners.launch import Exit
from runners.outcome import Configured, Observed, Outcome
from runners.records import Record
from runners.runner import Runner


def _rules(**names: str) -> dict[str, str]:
    return {name: rule for rule, listed in names.items() for name in listed.split()}


ALLOWED: dict[type[Record], dict[str, str]] = {
    Comparison: _rules(
        kept="id created_at model reference_model script inputs annotations view options cells controls conclusions "
        "last_number",
        scrubbed="name notes",
        never="parent_id",
    ),
    StoredModel: _rules(kept="files info size_bytes", scrubbed="name"),
    ModelFiles: _rules(kept="file", with_model="external"),
    ModelInfo: _rules(
        kept="inputs outputs opset ir_version operators precision",
        scrubbed="producer",
        metadata="metadata",
        with_model="external_files",
        never="paths_in_docs",
    ),
    TensorInfo: _rules(kept="name dtype shape is_shape_tensor is_float_size"),
    Script: _rules(kept="file", scrubbed="name"),
    Inputs: _rules(kept="samples origins shapes shape_values recipe preset spans guess notes"),
    Sample: _rules(kept="tensors picture", sample_name="name"),
    Picture: _rules(kept="file size", picture_name="name"),
    Recipe: _rules(kept="width height resize anchor pad rounding interpolation scale mean std channels layout dtype"),
    Annotations: _rules(kept="file", scrubbed="name notes"),
    View: _rules(kept="threshold layout labels tolerance reference"),
    Options: _rules(kept="timeout_s require_gpu control", with_model="calibrations", never="debug_tensors"),
    # A cell's job would lead to the live log, which is not scrubbed.
    Cell: _rules(
        kept="number role runner gpu repeat samples effective logged reused cancelled state progress result",
        name="flags",
        scrubbed="row_name column_name",
        never="job_id",
    ),
    Logged: _rules(kept="precision copies batched", name="other_flags"),
    Runner: _rules(kept="product version cuda", name="id label"),
    Effective: _rules(
        kept="settings conversion rounding precision copies batched profile skip_inference options run_shapes "
        "shape_tensors plugin_files",
        scrubbed="notes",
    ),
    BuildSettings: _rules(
        kept="strongly_typed builder_flags parser_flags preview_features tactic_sources memory_pools config "
        "layer_precisions layer_output_types decomposable_attentions build_route timing_cache plugins profiles "
        "environment bf16_where_supported",
        with_model="calibration_cache",
        never="debug_tensors",
    ),
    ShapeRange: _rules(kept="min opt max"),
    Conversion: _rules(kept="to keep_fp32"),
    Rounding: _rules(kept="to keep_fp32"),
    Progress: _rules(kept="stage fraction", scrubbed="phase"),
    Result: _rules(
        kept="outcome batches number_types converted engine_reused via timeout_s memory_limit_mb doubt",
        scrubbed="trouble not_applicable",
        log="prepare_log log run_log layers",
        never="build_key debug_tensors",
    ),
    Batch: _rules(kept="samples outputs"),
    Outcome: _rules(
        kept="exit stage observed configured build_s engine_bytes output_names latencies_ms",
        scrubbed="phase errors warnings fault unsupported",
        never="debug_names",
    ),
    Exit: _rules(kept="cause code signal"),
    Observed: _rules(kept="version cuda python machine gpu compute_capability driver driver_cuda", scrubbed="system"),
    Configured: _rules(kept="builder_flags optimization_level workspace_bytes build_route all_build_routes"),
    Conclusion: _rules(
        kept="id kind cell measurements model model_inputs anonymous",
        scrubbed="summary details table working_flags model_name",
    ),
    Measurement: _rules(kept="depth error off", scrubbed="node"),
}
