import pytest

from core.errors import Refused
from core.inputs.recipes import PRESETS, Recipe, picture_input, recipe_for
from core.models.info import ModelInfo, TensorInfo


def model(shape, dtype="float32", name="input", **metadata):
    return ModelInfo(inputs=(TensorInfo(name=name, dtype=dtype, shape=shape),), outputs=(), metadata=metadata)


@pytest.mark.parametrize(
    ("declared", "layout", "shape"),
    [
        (("N", 3, 384, 640), "NCHW", (1, 3, 384, 640)),
        ((8, 3, 416, 416), "NCHW", (1, 3, 416, 416)),
        ((1, None, None, 3), "NHWC", (1, 640, 640, 3)),
        ((3, "h", "w"), "CHW", (3, 640, 640)),
        ((1, 1, 28, 28), "NCHW", (1, 1, 28, 28)),
        (("batch", "channels", "height", "width"), "NCHW", (1, 3, 640, 640)),
    ],
)
def test_size_and_layout_come_from_the_model(declared, layout, shape):
    recipe = recipe_for(model(declared), "yolo", {}, None)
    assert (recipe.layout, recipe.shape) == (layout, shape)


def test_free_sizes_come_from_the_hint_before_metadata():
    dynamic = model(("N", 3, "H", "W"), imgsz="[320, 480]")
    assert recipe_for(dynamic, "yolo", {}, None).shape == (1, 3, 320, 480)
    assert recipe_for(dynamic, "yolo", {}, (4, 3, 96, 128)).shape == (1, 3, 96, 128)
    assert recipe_for(dynamic, "yolo", {"size": "64x32"}, None).shape == (1, 3, 32, 64)


def test_a_byte_input_is_not_scaled_to_black():
    recipe = recipe_for(model((1, 64, 64, 3), "uint8"), "imagenet", {}, None)
    assert (recipe.dtype, recipe.scale, recipe.mean, recipe.std) == ("uint8", 1, (0, 0, 0), (1, 1, 1))


def test_overrides_are_read_as_typed():
    typed = {"resize": "Stretch", "mean": "0.5,0.5,0.5", "std": "2", "scale": "1/127.5", "pad": "#010203"}
    recipe = recipe_for(model((1, 3, 64, 64)), "yolox", typed | {"anchor": "centre", "channels": "RGB"}, None)
    assert (recipe.resize, recipe.anchor, recipe.channels, recipe.pad) == ("stretch", "center", "rgb", (1, 2, 3))
    assert (recipe.scale, recipe.mean, recipe.std) == (1 / 127.5, (0.5,) * 3, (2,) * 3)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"colour": "red"}, "no setting called colour"),
        ({"resize": "squash"}, "letterbox"),
        ({"mean": "1,2"}, "one number, or three"),
        ({"mean": "nan"}, "mean cannot be nan"),
        ({"std": "0"}, "std cannot be 0"),
        ({"scale": "1/0"}, "divides by zero"),
        ({"width": "99999"}, "8192"),
        ({"width": "32"}, "takes 1x3x64x64"),
        ({"layout": "nhwc"}, "takes 1x3x64x64"),
        ({"dtype": "object"}, "float32"),
        ({"dtype": "uint8"}, "takes float32"),
    ],
)
def test_bad_overrides_name_the_cause(overrides, cause):
    with pytest.raises(Refused, match=cause):
        recipe_for(model((1, 3, 64, 64)), "yolo", overrides, None)


@pytest.mark.parametrize("shape", [(1, 4, 8, 8), (1, 8, 8, 2), (8, 256), (1, 128, 768), (1, 4, 64, 64), None])
def test_other_tensors_are_not_pictures(shape):
    assert picture_input(model(shape)) is None
    with pytest.raises(Refused, match="takes a picture"):
        recipe_for(model(shape), "yolo", {}, None)


def test_the_picture_is_found_among_other_inputs():
    inputs = model((1, 1, 64, 64), name="pixel_mask").inputs + model((1, 3, 64, 64), name="pixel_values").inputs
    assert picture_input(ModelInfo(inputs=inputs, outputs=())).name == "pixel_values"


@pytest.mark.parametrize("recipe", PRESETS.values(), ids=PRESETS)
def test_presets_survive_storage(recipe):
    assert Recipe.model_validate_json(recipe.model_dump_json()) == recipe
