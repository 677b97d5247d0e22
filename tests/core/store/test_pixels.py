"""A picture's tensor is stored as pixels, and must read as its .npy file in every way."""

import time

import numpy as np
import pytest
from PIL import Image

from core.errors import Refused
from core.home import Home, leaves_no_orphans
from core.inputs.arrays import integer_range, is_integer, rounded_to
from core.inputs.preprocess import canvas, to_pixels
from core.inputs.recipes import PRESETS, Recipe
from core.store.files import Damaged, Files, hash_file, save_array
from runners.worker import load_input
from tests.rigs.keeping import flip_a_bit

PICTURE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
SMALL = Recipe(width=64, height=64, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
CHANGES = [
    *({"layout": layout, "channels": order} for layout in ("NHWC", "CHW", "HWC") for order in ("bgr", "gray")),
    *({"dtype": dtype} for dtype in ("float16", "bfloat16", "float64")),
    {"dtype": "int8", "scale": 1.0, "mean": (100, 128, 140), "std": (1, 1, 1)},
]
RECIPES = [*(one.replace(width=64, height=48) for one in PRESETS.values()), *(SMALL.replace(**one) for one in CHANGES)]


def computed_for_each_pixel(recipe):
    pixels = np.atleast_3d(np.asarray(canvas(PICTURE, recipe), np.float32))[
        ..., :: -1 if recipe.channels == "bgr" else 1
    ]
    mean, std = np.float32(recipe.mean), np.float32(recipe.std)
    if recipe.channels == "gray":
        mean, std = mean.mean(), std.mean()
    values = (pixels / np.float32(1 / recipe.scale) - mean) / std
    values = np.rint(values).clip(*integer_range(recipe.dtype)) if is_integer(recipe.dtype) else values
    values = values.transpose(2, 0, 1) if recipe.layout.endswith("CHW") else values
    return rounded_to(values, recipe.dtype).reshape(recipe.shape)


@pytest.fixture
def files(tmp_path):
    (tmp_path / "files").mkdir()
    return Files(tmp_path / "files")


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_reader_gets_the_same_bytes(files, tmp_path, recipe):
    expected = computed_for_each_pixel(recipe)
    save_array(tmp_path / "expected.npy", expected)
    sha = files.put_pixels(to_pixels(PICTURE, recipe))
    assert sha == hash_file(tmp_path / "expected.npy")
    for array in files.array(sha), load_input(files.place_input(sha, tmp_path / "job" / "0.npy")):
        assert (array.dtype, array.shape, array.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())
    with files.borrowed(sha) as borrowed:
        for path in borrowed, files.place(sha, tmp_path / "0.npy"), files.verified(sha, tmp_path), files.path(sha):
            assert hash_file(path) == sha


def test_pixels_stay_small_when_they_are_used_and_go_with_their_full_copy(files, tmp_path):
    sha = files.put_pixels(to_pixels(PICTURE, SMALL))
    with files.borrowed(sha):
        files.check(sha, tmp_path)
        files.place(sha, tmp_path / "0.npy")
    assert files.is_whole(sha)
    assert files.listing()[sha].size_bytes < files.array(sha).nbytes / 3
    assert not files.remove(sha, unused_since=time.time() - 60)
    files.path(sha)
    assert files.remove(sha, unused_since=time.time() + 60)
    assert not files.has(sha) and not files.listing()


@pytest.mark.parametrize("harm", ["bit", "cut", "swap"])
def test_damage_is_noticed_and_the_picture_repairs_it(files, tmp_path, harm):
    pixels = to_pixels(PICTURE, SMALL)
    sha, other = files.put_pixels(pixels), files.put_pixels(to_pixels(PICTURE.rotate(90), SMALL))
    path = files.input_path(sha)
    contents = path.read_bytes()
    harmed = {"bit": flip_a_bit(contents, 500), "cut": contents[:-1000], "swap": files.input_path(other).read_bytes()}
    path.unlink()
    path.write_bytes(harmed[harm])
    files = Files(files.folder)
    for read in files.array, files.path, files.input_path, lambda sha: files.check(sha, tmp_path):
        with pytest.raises(Damaged, match="is damaged"):
            read(sha)
    assert files.put_pixels(pixels) == sha
    assert files.is_whole(sha)


def test_a_tensor_that_is_stored_in_full_is_not_stored_again(files):
    pixels = to_pixels(PICTURE, SMALL)
    sha, before = files.put_array(pixels.tensor()), files.listing()
    assert files.put_pixels(pixels) == sha
    assert files.listing()[sha].size_bytes == before[sha].size_bytes


def test_failed_work_leaves_no_pixels_behind(tmp_path):
    @leaves_no_orphans
    def fail(home):
        home.files.put_pixels(to_pixels(PICTURE, SMALL))
        raise Refused("It went wrong.")

    with pytest.raises(Refused):
        fail(home := Home(tmp_path))
    assert not home.files.listing()
