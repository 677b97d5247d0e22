"""How a picture becomes a tensor: the settings, a preset per model family, and fitting them to a model."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from core.errors import Refused
from core.inputs.arrays import check_shape, is_integer, names_text
from core.models.info import ModelInfo, TensorInfo
from core.wording import shape_text
from runners.job import Shape
from runners.records import Record

MAX_SIDE_PX = 8192
MIN_SIDE_PX = 16
"""An input with a smaller fixed side is not taken for a picture."""

Layout = Literal["NCHW", "NHWC", "CHW", "HWC"]
_PICTURE_NAME = re.compile(r"image|img|pixel_values|picture|frame", re.IGNORECASE)


def _number(typed: object) -> object:
    """Read "1/255" as well as "0.5"."""
    if isinstance(typed, str) and "/" in typed:
        above, _, below = typed.partition("/")
        if float(below) == 0:
            raise ValueError("it divides by zero")
        return float(above) / float(below)
    return typed


def _per_channel(typed: object) -> object:
    """Read "0.5,0.5,0.5", "(114 114 114)", "#727272", or one number for all three channels."""
    if isinstance(typed, str) and re.fullmatch(r"#[0-9a-fA-F]{6}", typed):
        return tuple(bytes.fromhex(typed[1:]))
    parts = re.split(r"[,;\s]+", typed.strip("()[] ,")) if isinstance(typed, str) else typed
    values = tuple(parts) if isinstance(parts, list | tuple) else (parts,)
    if len(values) not in (1, 3):
        raise ValueError("give one number, or three with commas between them")
    return values * (3 // len(values))


_Side = Annotated[int, Field(ge=1, le=MAX_SIDE_PX)]
_Level = Annotated[int, Field(ge=0, le=255)]
_Offset = Annotated[float, Field(ge=-1e6, le=1e6), BeforeValidator(_number)]
_Factor = Annotated[float, Field(ge=1e-6, le=1e6), BeforeValidator(_number)]


class Recipe(Record):
    """A tensor value is (pixel × scale − mean) / std, with mean and std in the tensor's channel order."""

    model_config = ConfigDict(allow_inf_nan=False)

    width: _Side = 640
    height: _Side = 640
    resize: Literal["letterbox", "stretch", "crop"] = "stretch"
    anchor: Literal["center", "top-left"] = "center"
    pad: Annotated[tuple[_Level, _Level, _Level], BeforeValidator(_per_channel)] = (0, 0, 0)
    """Red, green and blue, whatever the channel order."""
    rounding: Literal["round", "floor"] = "round"
    """How the scaled picture's size becomes whole pixels."""
    interpolation: Literal["bilinear", "bicubic", "nearest", "opencv"] = "bilinear"
    """Pillow's filters, or OpenCV's bilinear, which does not antialias."""
    scale: _Factor = 1 / 255
    mean: Annotated[tuple[_Offset, _Offset, _Offset], BeforeValidator(_per_channel)] = (0.0, 0.0, 0.0)
    std: Annotated[tuple[_Factor, _Factor, _Factor], BeforeValidator(_per_channel)] = (1.0, 1.0, 1.0)
    channels: Literal["rgb", "bgr", "gray"] = "rgb"
    layout: Layout = "NCHW"
    dtype: str = "float32"

    @field_validator("resize", "anchor", "rounding", "interpolation", "channels", "layout", "dtype", mode="before")
    @classmethod
    def _in_any_spelling(cls, typed: object) -> object:
        if not isinstance(typed, str):
            return typed
        word = typed.strip().lower()
        if set(word) <= set("nchw"):
            return word.upper()
        return {"centre": "center", "grey": "gray", "topleft": "top-left", "top_left": "top-left"}.get(word, word)

    @field_validator("dtype")
    @classmethod
    def _holds_pixels(cls, dtype: str) -> str:
        if not re.fullmatch(r"u?int(8|16|32|64)|float(16|32|64)|bfloat16|float8_(e4m3fn|e5m2)", dtype):
            raise ValueError("expected a type such as float32, float16, bfloat16 or uint8")
        return dtype

    @property
    def has_batch_axis(self) -> bool:
        return self.layout.startswith("N")

    @property
    def outline(self) -> str:
        """A short description for use in a sentence: 640 × 640, letterbox, top-left, RGB."""
        how = f"letterbox, {self.anchor}" if self.resize == "letterbox" else self.resize
        return f"{self.width} × {self.height}, {how}, {self.channels.upper()}"

    @property
    def shape(self) -> Shape:
        """The shape of one picture's tensor."""
        sizes = {"N": 1, "C": 1 if self.channels == "gray" else 3, "H": self.height, "W": self.width}
        return tuple(sizes[axis] for axis in self.layout)


_GRAY_114 = (114, 114, 114)
PRESETS: Mapping[str, Recipe] = {
    "yolo": Recipe(resize="letterbox", pad=_GRAY_114, interpolation="opencv"),
    "yolox": Recipe(
        resize="letterbox",
        anchor="top-left",
        pad=_GRAY_114,
        rounding="floor",
        interpolation="opencv",
        scale=1,
        channels="bgr",
    ),
    "stretch": Recipe(),
    "dfine-fused": Recipe(resize="letterbox", anchor="top-left"),
    "imagenet": Recipe(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)),
    "deepstream": Recipe(resize="letterbox", interpolation="opencv"),
    "torchvision": Recipe(),
    "tf-ssd": Recipe(scale=1, layout="NHWC", dtype="uint8"),
    "mmdeploy": Recipe(
        resize="letterbox",
        anchor="top-left",
        pad=_GRAY_114,
        interpolation="opencv",
        scale=1,
        mean=(103.53, 116.28, 123.675),
        std=(57.375, 57.12, 58.395),
        channels="bgr",
    ),
}


def picture_input(model: ModelInfo) -> TensorInfo | None:
    """Find the input that takes a picture. Among several, prefer a name such as image, then colour, then the first."""

    def rank(info: TensorInfo) -> tuple[bool, bool]:
        return not _PICTURE_NAME.search(info.name), _declared_sizes(info).get("C") == 1

    return min((info for info in model.inputs if _layout_of(info)), key=rank, default=None)


def recipe_for(
    model: ModelInfo, preset: str, overrides: Mapping[str, object], shape_hint: Shape | None = None
) -> Recipe:
    """Fit a preset to the model. Later sources win: preset, metadata, shape hint, fixed sizes, overrides."""
    if preset not in PRESETS:
        raise Refused(f"There is no preprocessing preset called {preset}. Choose one of {', '.join(PRESETS)}.")
    info = picture_input(model)
    if info is None:
        inputs = names_text([f"{info.name} ({info.dtype} {shape_text(info.shape or ())})" for info in model.inputs])
        raise Refused(f"No input of this model takes a picture: it has {inputs}. Give tensors instead, or no inputs.")
    chosen = _settings(overrides)
    layout = _validated({"layout": chosen.get("layout", _layout_of(info))}).layout
    sizes = _metadata_sizes(model)
    if shape_hint is not None:
        check_shape("The shape flag", shape_hint, info)
        sizes |= dict(zip(layout, shape_hint, strict=False))
    sizes |= _declared_sizes(info)
    fitted: dict[str, Any] = {"layout": layout, "dtype": info.dtype}
    fitted |= {field: sizes[axis] for field, axis in (("width", "W"), ("height", "H")) if axis in sizes}
    if sizes.get("C") == 1:
        fitted["channels"] = "gray"
    if is_integer(info.dtype):
        # Such a graph normalises the pixels itself, and values from 0 to 1 would round to black.
        fitted |= {"scale": 1, "mean": 128 if info.dtype == "int8" else 0, "std": 1}
    recipe = _validated(PRESETS[preset].model_dump() | fitted | chosen)
    if recipe.dtype != info.dtype:
        raise Refused(f"Preprocessing: dtype cannot be {recipe.dtype}: the input {info.name} takes {info.dtype}.")
    # The batch size is decided when pictures are stacked.
    batch = (_declared_sizes(info).get("N", 1),) if recipe.has_batch_axis else ()
    check_shape("The preprocessed picture", batch + recipe.shape[len(batch) :], info)
    return recipe


def size_is_open(model: ModelInfo, info: TensorInfo, overrides: Mapping[str, object]) -> bool:
    """Whether neither the model nor the settings give the picture's whole size."""
    known, chosen = _metadata_sizes(model) | _declared_sizes(info), _settings(overrides)
    return any(axis not in known and side not in chosen for axis, side in (("W", "width"), ("H", "height")))


def _layout_of(info: TensorInfo) -> Layout | None:
    is_named = bool(_PICTURE_NAME.search(info.name))
    holds_pixels = not is_integer(info.dtype) or info.dtype in ("uint8", "int8") or is_named
    if not holds_pixels or info.dtype == "bool" or (info.name.lower().endswith("mask")):
        return None
    if info.shape is None:
        return "NCHW" if is_named else None
    by_rank: dict[int, tuple[Layout, ...]] = {4: ("NCHW", "NHWC"), 3: ("CHW", "HWC")}
    # A leading 1 at rank 3 is far more often a batch of sequences than a greyscale picture.
    channel_counts = (3, 1) if len(info.shape) == 4 or is_named else (3,)
    for channels in (*channel_counts, None):
        for layout in by_rank.get(len(info.shape), ()):
            sizes = _fixed_sizes(layout, info)
            is_large = is_named or all(sizes.get(axis, MIN_SIDE_PX) >= MIN_SIDE_PX for axis in "HW")
            is_open = layout == "NCHW" and sizes.keys() <= {"N"}
            if sizes.get("C") == channels and is_large and (channels or is_named or is_open):
                return layout
    return None


def _fixed_sizes(layout: str, info: TensorInfo) -> dict[str, int]:
    return {axis: size for axis, size in zip(layout, info.shape or (), strict=False) if isinstance(size, int)}


def _declared_sizes(info: TensorInfo) -> dict[str, int]:
    return _fixed_sizes(_layout_of(info) or "", info)


def _metadata_sizes(model: ModelInfo) -> dict[str, int]:
    """Ultralytics records the size it exported at as "[height, width]"."""
    sides = [int(side) for side in re.findall(r"\d+", model.metadata.get("imgsz", "")[:40])]
    if len(sides) in (1, 2) and all(0 < side <= MAX_SIDE_PX for side in sides):
        return {"H": sides[0], "W": sides[-1]}
    return {}


def _settings(overrides: Mapping[str, object]) -> dict[str, object]:
    chosen = {name.strip().lower(): value for name, value in overrides.items()}
    if "size" in chosen:
        sides = re.fullmatch(r"(\d+)(?:\s*[x×,]\s*(\d+))?", str(size := chosen.pop("size")).strip().lower())
        if not sides:
            raise Refused(f"Preprocessing: size cannot be {size}. Write 640, or width and height as 1280x736.")
        chosen = {"width": sides[1], "height": sides[2] or sides[1]} | chosen
    if unknown := [name for name in chosen if name not in Recipe.model_fields]:
        known = ", ".join(["size", *Recipe.model_fields])
        raise Refused(f"Preprocessing has no setting called {names_text(unknown)}. The settings are {known}.")
    return chosen


def _validated(settings: Mapping[str, object]) -> Recipe:
    try:
        return Recipe.model_validate(settings)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        cause = (
            problem["msg"].removeprefix("Value error, ").replace("Input should", "it should").partition(", unable")[0]
        )
        raise Refused(f"Preprocessing: {name} cannot be {settings[name]}: {cause}.") from error
