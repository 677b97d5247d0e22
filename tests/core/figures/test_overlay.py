import numpy as np
from PIL import Image, ImageColor

from core.figures.overlay import COLOURS, Box, draw_boxes


def green_pixels(boxes, label_px=None):
    drawn = np.asarray(draw_boxes(Image.new("RGB", (400, 300)), boxes, 400, label_px))
    return (drawn == ImageColor.getrgb(COLOURS["match"])).all(axis=2).sum()


def test_a_label_moves_out_from_under_another_and_can_be_larger():
    under, over = Box((50, 50, 200, 200), "person 0.99", "match"), Box((45, 50, 300, 250), "person 0.51 moved", "wrong")
    assert green_pixels([under, over]) > 0.8 * green_pixels([under])
    assert green_pixels([under], label_px=25) > 1.5 * green_pixels([under])
