"""mAP beside plain pycocotools, and the uncertainty of a difference."""

import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from core.accuracy.coco import read_coco
from core.accuracy.scoring import change, score
from core.detections.boxes import Detections
from core.exports.export import export
from core.exports.importing import import_bundle
from core.records import Picture
from core.verdicts.as_json import comparison_json
from tests.rigs.scenes import DETECTOR, coco_of_scenes, write_scenes


def made_up(folder, count, noise=6, seed=0):
    """Return a COCO file with crowds and empty pictures, and detections for it with many equal scores."""
    scene, model = np.random.default_rng(count), np.random.default_rng(seed)
    ids, objects, found = scene.permutation(count).tolist(), [], []
    for image in ids:
        for _ in range(image % 5):
            bbox, label = scene.uniform(20, 200, 4), int(scene.choice([3, 7, 90]))
            common, crowd = {"image_id": image, "category_id": label}, int(scene.random() < 0.2)
            objects.append(common | {"id": len(objects) + 1, "bbox": bbox.tolist(), "area": 99, "iscrowd": crowd})
            for _ in range(1 + crowd):
                moved = bbox + model.normal(0, noise, 4).clip(-19)
                found.append(common | {"bbox": moved.tolist(), "score": round(model.uniform(0.3, 1), 1)})
        found += [{"image_id": image, "category_id": label, "bbox": [5, 5, 50, 50], "score": 0.4} for label in (3, 11)]
    images = [{"id": image, "file_name": f"{image}.jpg"} for image in ids]
    categories = [{"id": label, "name": f"kind {label}"} for label in (3, 7, 11, 90)]
    path = folder / "val.json"
    path.write_text(json.dumps({"images": images, "categories": categories, "annotations": objects}))
    return path, ids, found


def accuracy_of(path, ids, found):
    truth = read_coco(path, [Picture(name=f"{image}.jpg", file="0" * 64, size=(400, 400)) for image in ids])
    by_sample = {}
    for sample, image in enumerate(ids):
        rows = np.array([[*row["bbox"], row["score"], row["category_id"]] for row in found if row["image_id"] == image])
        xyxy = np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:4]])
        by_sample[sample] = Detections(xyxy, rows[:, 4], rows[:, 5].astype(int))
    return score(truth, truth.names, by_sample)


def test_map_equals_that_of_pycocotools_with_crowds_and_empty_pictures(tmp_path):
    path, ids, found = made_up(tmp_path, 40)
    ours = accuracy_of(path, ids, found)
    truth = COCO(path)
    theirs = COCOeval(truth, truth.loadRes(found), "bbox")
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    assert 0.2 < ours.map < 0.8 and ours.map == pytest.approx(theirs.stats[0], abs=1e-9)
    assert list(ours.by_class) == ["kind 3", "kind 7", "kind 90"]


def test_the_margin_covers_chance_and_shrinks_with_more_pictures(tmp_path):
    def moved(count, **candidate):
        return change(accuracy_of(*made_up(tmp_path, count)), accuracy_of(*made_up(tmp_path, count, **candidate)))

    few, many, worse = moved(20, seed=1), moved(200, seed=1), moved(60, noise=20)
    assert 0 < abs(few.by) < few.margin and abs(many.by) < many.margin < few.margin / 1.5
    assert worse.by + worse.margin < 0 and len(worse.classes) == 3
    assert moved(20) == (0, 0, {})
    assert moved(2, seed=1).margin is None


def test_a_trained_detector_scores_as_it_should_on_letterboxed_pictures(bench, tmp_path):
    """The scenes are 640 × 480, so a box that is not mapped back through the padding misses its object."""
    (path := tmp_path / "val.json").write_text(json.dumps(coco_of_scenes(12)))
    pictures = write_scenes(tmp_path / "val", 10)
    judged = bench.compare(
        DETECTOR, pictures=pictures, runners=["ort"], annotations=path, preprocess={"resize": "letterbox"}
    )
    printed = comparison_json(judged)
    print(printed["reference"]["map"])
    assert printed["reference"]["map"] > 0.7
    assert [printed["cells"][0][key] for key in ("map", "map_change")] == [printed["reference"]["map"], 0]

    export(bench.home, judged.comparison, "html", tmp_path / "out.html", with_model=False, with_pictures=False)
    assert f"mAP {printed['reference']['map']:.3f}" in (tmp_path / "out.html").read_text()
    export(bench.home, judged.comparison, "bundle", tmp_path / "out.zip", with_model=False, with_pictures=False)
    assert import_bundle(bench.home, tmp_path / "out.zip").annotations is None
