import shutil

import numpy as np
import pytest
from PIL import Image

from core.errors import Refused
from core.inputs import pictures
from core.inputs.pictures import find_pictures, open_picture

LEVELS = np.arange(240, dtype=np.uint8).reshape(12, 20)
GREY = Image.fromarray(LEVELS)
COLOUR = Image.fromarray(np.dstack([LEVELS, LEVELS[::-1], 255 - LEVELS]))


@pytest.mark.parametrize(
    ("name", "image", "clean"),
    [
        ("a.PNG", COLOUR, COLOUR),
        ("a.bmp", COLOUR, COLOUR),
        ("a.webp", COLOUR, COLOUR),
        ("alpha.png", COLOUR.convert("RGBA"), COLOUR),
        ("cmyk.tif", COLOUR.convert("CMYK"), COLOUR),
        ("palette.png", COLOUR.quantize(), COLOUR),
        ("grey.png", GREY, GREY),
        ("grey alpha.png", GREY.convert("LA"), GREY),
        ("16.png", Image.fromarray(LEVELS.astype(np.uint16) * 257), GREY),
        ("16.tiff", Image.fromarray((LEVELS.astype(np.uint16) * 257).astype(">u2")), GREY),
        ("16.pgm", Image.fromarray(LEVELS.astype(np.uint16) * 257), GREY),
        ("float.tiff", Image.fromarray(LEVELS / np.float32(255)), GREY),
    ],
)
def test_every_mode_and_format_gives_the_clean_pixels(tmp_path, name, image, clean):
    image.save(tmp_path / name, lossless=True)
    np.testing.assert_array_equal(open_picture(tmp_path / name, name), clean.convert("RGB"))


@pytest.mark.parametrize("name", ["a.png", "a.tiff", "a.webp", "a.jpg"])
def test_exif_rotation_is_applied_once_and_exif_is_dropped(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    COLOUR.transpose(Image.Transpose.ROTATE_90).save(tmp_path / name, exif=exif, lossless=True, subsampling=0)
    image = open_picture(tmp_path / name, name)
    assert np.abs(np.asarray(image, int) - np.asarray(COLOUR)).mean() < (4 if name == "a.jpg" else 1e-9)
    assert not image.info


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "shots"
    (root / "__MACOSX").mkdir(parents=True)
    (root / "night").mkdir()
    for name in ("f10.png", "F2.JPG", "night/café 1.png"):
        COLOUR.save(root / name)
    for name in ("__MACOSX/f10.png", "._f10.png", ".DS_Store", "notes.txt"):
        (root / name).write_text("junk")
    return root


@pytest.mark.parametrize("zipped", [False, True])
def test_folders_and_zips_come_in_natural_order_without_junk(tmp_path, folder, zipped):
    if zipped:
        shutil.make_archive(folder, "zip", folder)
    found = find_pictures([folder.with_suffix(".zip") if zipped else folder], tmp_path / "scratch")
    assert [picture.name for picture in found] == ["F2.JPG", "f10.png", "night/café 1.png"]
    assert all(open_picture(picture.path, picture.name).size == COLOUR.size for picture in found)


def test_named_files_keep_their_order_and_get_unique_names(tmp_path, folder):
    found = find_pictures([folder / "f10.png", folder / "F2.JPG", folder / "f10.png"], tmp_path)
    assert [picture.name for picture in found] == ["f10.png", "F2.JPG", "f10.png (2)"]


@pytest.mark.parametrize(
    ("name", "cause"), [("notes.txt", "not a picture"), ("gone.png", "does not exist"), ("__MACOSX/..", "broken.jpg")]
)
def test_what_is_not_a_picture_is_named(tmp_path, folder, name, cause):
    (folder / "broken.jpg").write_text("<html>")
    with pytest.raises(Refused, match=cause):
        find_pictures([folder / name], tmp_path)


def test_a_folder_without_pictures_is_refused(tmp_path):
    with pytest.raises(Refused, match="no pictures"):
        find_pictures([tmp_path], tmp_path)


def test_a_cut_picture_is_refused(folder):
    (folder / "f10.png").write_bytes((folder / "f10.png").read_bytes()[:-30])
    with pytest.raises(Refused, match="cut short"):
        open_picture(folder / "f10.png", "f10.png")


@pytest.mark.parametrize("side", [9000, 60_000])
def test_a_huge_picture_is_refused_by_its_header(tmp_path, side):
    (tmp_path / "a.ppm").write_text(f"P6 {side} {side} 255\n")
    with pytest.raises(Refused, match="million pixels"):
        find_pictures([tmp_path / "a.ppm"], tmp_path)


def test_too_many_pictures_are_refused(tmp_path, folder, monkeypatch):
    monkeypatch.setattr(pictures, "MAX_PICTURES", 2)
    with pytest.raises(Refused, match="more than 2 pictures"):
        find_pictures([folder], tmp_path)
