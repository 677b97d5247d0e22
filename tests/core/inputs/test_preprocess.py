import ml_dtypes
import numpy as np
import pytest
from PIL import Image

from core.inputs.preprocess import canvas, to_picture, to_tensor
from core.inputs.recipes import PRESETS, Recipe


def noise(width, height):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8))


@pytest.mark.parametrize("size", [(1280, 721), (333, 500), (640, 640)])
def test_the_fused_dfine_recipe_is_exact_to_the_byte(size):
    image, gain = noise(*size), 640 / max(size)
    scaled = np.asarray(image.resize([round(side * gain) for side in size], Image.Resampling.BILINEAR), np.float32)
    expected = np.zeros((1, 3, 640, 640), np.float32)
    expected[0, :, : scaled.shape[0], : scaled.shape[1]] = scaled.transpose(2, 0, 1) / 255.0
    tensor = to_tensor(image, PRESETS["dfine-fused"])
    assert tensor.flags.c_contiguous
    assert tensor.tobytes() == expected.tobytes()


def test_yolo_puts_an_odd_pixel_of_padding_at_the_bottom():
    column = np.asarray(canvas(Image.new("RGB", (640, 637)), PRESETS["yolo"]))[:, 0, 0]
    assert np.flatnonzero(column == 114).tolist() == [0, 638, 639]


def test_opencv_interpolation_does_not_antialias():
    stripes = Image.fromarray(np.tile(np.uint8([0, 255, 0]), (3, 4))).convert("RGB")
    assert np.asarray(canvas(stripes, Recipe(width=4, height=1, interpolation="opencv"))).min() == 255


@pytest.mark.parametrize(
    ("preset", "expected"),
    [
        ("yolox", [0, 51, 255]),
        ("imagenet", [(1 - 0.485) / 0.229, (0.2 - 0.456) / 0.224, -0.406 / 0.225]),
        ("mmdeploy", [-103.53 / 57.375, (51 - 116.28) / 57.12, (255 - 123.675) / 58.395]),
    ],
)
def test_values_follow_the_family(preset, expected):
    tensor = to_tensor(Image.new("RGB", (9, 9), (255, 51, 0)), PRESETS[preset])
    np.testing.assert_allclose(tensor[0, :, 0, 0], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("settings", "shape", "dtype"),
    [
        ({"layout": "NHWC", "dtype": "uint8", "scale": 1}, (1, 20, 30, 3), np.uint8),
        ({"layout": "CHW", "dtype": "float16"}, (3, 20, 30), np.float16),
        ({"channels": "gray"}, (1, 1, 20, 30), np.float32),
    ],
)
def test_layouts_and_types(settings, shape, dtype):
    tensor = to_tensor(noise(50, 50), Recipe(width=30, height=20, **settings))
    assert (tensor.shape, tensor.dtype) == (shape, dtype)


def test_bfloat16_is_rounded_and_held_as_float32():
    plain = to_tensor(noise(50, 50), Recipe())
    rounded = plain.astype(ml_dtypes.bfloat16).astype(np.float32)
    assert to_tensor(noise(50, 50), Recipe(dtype="bfloat16")).tobytes() == rounded.tobytes()


@pytest.mark.parametrize("resize", ["letterbox", "stretch", "crop"])
@pytest.mark.parametrize("anchor", ["center", "top-left"])
def test_a_box_on_the_canvas_maps_back_to_the_picture(resize, anchor):
    image, box = Image.new("RGB", (500, 300)), (120, 60, 260, 200)
    image.paste("white", box)
    recipe = Recipe(resize=resize, anchor=anchor)
    seen = canvas(image, recipe).point(lambda level: level // 128).getbbox()
    np.testing.assert_allclose(to_picture(np.array([seen]), recipe, image.size), [box], atol=1)


def test_a_sliver_keeps_a_row_of_pixels():
    assert canvas(Image.new("RGB", (5000, 1), "white"), PRESETS["dfine-fused"]).getbbox() == (0, 0, 640, 1)
