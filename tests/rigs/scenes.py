"""The example detector, and pictures for it."""

import onnx

from core.examples.catalog import FOLDER
from core.examples.shapes import CLASS_NAMES, HEIGHT, WIDTH, draw_scene

DETECTOR = FOLDER / "shapes-detector.onnx"


def write_scenes(folder, count, first=0):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"shapes-{seed + 1}.jpg" for seed in range(first, first + count)]
    for seed, path in enumerate(paths, first):
        draw_scene(seed)[0].save(path, quality=88)
    return paths


def coco_of_scenes(count):
    """The annotations of the pictures that `write_scenes` writes. Ids and their order differ from the model's."""
    objects = [(seed, box) for seed in range(count) for box in draw_scene(seed)[1]]
    return {
        "images": [
            {"id": 900 - seed, "file_name": f"val/shapes-{seed + 1}.jpg", "width": WIDTH, "height": HEIGHT}
            for seed in range(count)
        ],
        "categories": [{"id": 9 - label, "name": name.title()} for label, name in enumerate(CLASS_NAMES)],
        "annotations": [
            {
                "id": id_,
                "image_id": 900 - seed,
                "category_id": 9 - box.label,
                "bbox": [box.x1, box.y1, box.x2 - box.x1, box.y2 - box.y1],
                "area": (box.x2 - box.x1) * (box.y2 - box.y1),
                "iscrowd": 0,
            }
            for id_, (seed, box) in enumerate(objects, 1)
        ],
    }


def at_opset_20():
    """The same detector, with its GridSample nodes in the form that TensorRT-RTX 1.4 and 1.5 get wrong."""
    return onnx.version_converter.convert_version(onnx.load(DETECTOR), 20)
