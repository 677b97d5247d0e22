"""What the worker is asked to do: the contents of a job folder's job.json.

TensorRT's enums travel by name, because their values differ between releases.
"""

from typing import Literal

from runners.records import Record

Product = Literal["tensorrt", "rtx", "ort"]
Shape = tuple[int, ...]


class ShapeRange(Record):
    """One input's range in an optimization profile. For a shape tensor the numbers are its values."""

    min: Shape
    opt: Shape
    max: Shape


class BuildSettings(Record):
    """Everything that changes an engine. Equal settings share one build."""

    strongly_typed: bool = False
    builder_flags: dict[str, bool] = {}
    """BuilderFlag name: set or clear."""
    bf16_where_supported: bool = False
    """Also allow BF16 if the release and the GPU have it, as trtexec's --best does."""
    parser_flags: dict[str, bool] = {}
    """OnnxParserFlag name: set or clear."""
    preview_features: dict[str, bool] = {}
    """PreviewFeature name: on or off."""
    tactic_sources: dict[str, bool] = {}
    """TacticSource name: added to or taken from the release's default."""
    memory_pools: dict[str, int] = {}
    """MemoryPoolType name: bytes."""
    config: dict[str, int | str] = {}
    """IBuilderConfig attribute: a number, or the name of a member of that attribute's enum."""
    layer_precisions: dict[str, str] = {}
    """Layer name, or a pattern with *: DataType name. An exact name wins over a pattern."""
    layer_output_types: dict[str, tuple[str, ...]] = {}
    """Likewise: one DataType name for all outputs, or one for each."""
    decomposable_attentions: tuple[str, ...] = ()
    """Attention names, or patterns with *."""
    build_route: str = ""
    timing_cache: str = ""
    """The name of a timing cache that builds on the same runner and GPU share; empty for none."""
    calibration_cache: str = ""
    """The text of an INT8 calibration cache."""
    plugins: tuple[str, ...] = ()
    """Plugin libraries, by their names in the settings file."""
    profiles: tuple[dict[str, ShapeRange], ...] = ()
    """Each maps every dynamic or shape-tensor input to its range. Empty for a static model."""
    debug_tensors: bool = False
    """Record the tensors that fusion leaves between kernels, for the first batch."""
    environment: dict[str, str] = {}
    """Variables that the worker sets before it loads the runtime."""


class Job(Record):
    """One build and its runs. Paths are relative to the job folder."""

    product: Product
    model: str | None = None
    engine: str | None = None
    """An engine to load in place of parsing and building."""
    settings: BuildSettings = BuildSettings()
    plugin_files: tuple[str, ...] = ()
    timing_cache_file: str | None = None
    takes_turns: bool = False
    """Wait for a file from the launcher before using the GPU, and for another before timing."""
    profile: int = 0
    """The profile that runs use."""
    batches: tuple[dict[str, str], ...] = ()
    """One inference each: input name to .npy file. With none, the job only builds.

    The worker casts to the type that the engine wants, so types that NumPy lacks travel as float32.
    """
