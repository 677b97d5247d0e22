"""Made-up outputs in every layout, encoded from a list of objects independently of the decoder."""

from dataclasses import dataclass

import numpy as np

from core.models.info import ModelInfo, TensorInfo

SIZE = WIDTH, HEIGHT = 320, 256
CLASSES = 80
CELLS = np.array([(x, y, s) for s in (8, 16, 32) for y in range(HEIGHT // s) for x in range(WIDTH // s)], float)
SCALE = np.array([WIDTH, HEIGHT] * 2)


def objects(shift=0):
    """Eight rows of x1, y1, x2, y2, score, label that do not overlap. The last is just above 0.45."""
    corners = np.array([(10.3 + 78 * (i % 4) + shift, 12.7 + 120 * (i // 4)) for i in range(8)])
    scores = [0.92, 0.88, 0.83, 0.79, 0.74, 0.68, 0.63, 0.452]
    return np.column_stack([corners, corners + np.array([40, 56]), scores, [1, 17, 3, 3, 42, 7, 62, 75]])


def padded(rows, count, tail=(0.02, 0.1)):
    """Add seeded background rows, with scores in `tail`."""
    rng = np.random.default_rng(0)
    corner = rng.uniform(0, 0.8, (count, 2)) * SIZE
    filler = np.column_stack(
        [corner, corner + rng.uniform(8, 30, (count, 2)), rng.uniform(*tail, count), rng.integers(0, CLASSES, count)]
    )
    return np.vstack([rows, filler[len(rows) :]])


def zero_padded(rows, count):
    rows = rows[rows[:, 4] > 0.25]
    return np.vstack([rows, np.zeros((count - len(rows), 6))])


def centre(rows):
    return np.hstack([(rows[:, :2] + rows[:, 2:4]) / 2, rows[:, 2:4] - rows[:, :2]])


def by_class(rows, values, rest=1e-4, classes=CLASSES):
    table = np.full((len(rows), classes), rest)
    table[np.arange(len(rows)), rows[:, 5].astype(int)] = values
    return table


def logits(rows, classes=CLASSES):
    return by_class(rows, np.log(rows[:, 4] / (1 - rows[:, 4])), -9.0, classes)


def grid(rows, anchors=1):
    return padded(rows, anchors * len(CELLS), tail=(0.0001, 0.002))


def with_objectness(rows, boxes):
    return np.column_stack([boxes, rows[:, 4] / 0.98, by_class(rows, 0.98, 0.02)])


def yolov8(rows):
    rows = grid(rows)
    return {"output0": np.hstack([centre(rows), by_class(rows, rows[:, 4])]).T}


def yolov5(rows):
    rows = grid(rows, anchors=3)
    return {"output0": with_objectness(rows, centre(rows))}


def yolox(rows):
    rows = grid(rows)
    boxes = centre(rows)
    # As in a real head, each row's centre is near its own cell.
    boxes[8:, :2] = np.where(rows[8:, 4:5] < 0.01, (CELLS[8:, :2] + 0.5) * CELLS[8:, 2:], boxes[8:, :2])
    raw = np.hstack([boxes[:, :2] / CELLS[:, 2:] - CELLS[:, :2], np.log(boxes[:, 2:] / CELLS[:, 2:])])
    return {"output": with_objectness(rows, raw)}


def yolox_decoded(rows):
    rows = grid(rows)
    return {"output": with_objectness(rows, centre(rows))}


def rtdetr(rows):
    rows = padded(rows, 300)
    return {"output0": np.hstack([centre(rows) / SCALE, rows[:, 4:]])}


def rtdetr_raw(rows):
    rows = padded(rows, 300)
    return {"output0": np.hstack([centre(rows) / SCALE, by_class(rows, rows[:, 4])])}


def dfine(rows):
    rows = padded(rows, 300)
    return {"labels": rows[:, 5].astype(np.int64), "boxes": rows[:, :4], "scores": rows[:, 4]}


def dfine_fused(rows):
    rows = padded(rows, 300)
    return {"output": np.hstack([rows[:, [5, 4]], rows[:, :4] / SCALE])}


def detr_softmax(rows):
    rows = padded(rows, 100)
    shares = np.column_stack([by_class(rows, rows[:, 4], 1e-9, 91), 1 - rows[:, 4]])
    return {"logits": np.log(shares) + 8, "pred_boxes": centre(rows) / SCALE}


def detr_sigmoid(rows):
    rows = padded(rows, 300)
    return {"logits": logits(rows), "pred_boxes": centre(rows) / SCALE}


def rf_detr(rows):
    rows = padded(rows, 300)
    return {"dets": centre(rows) / SCALE, "labels": logits(rows, 91)}


def efficient_nms(rows):
    rows = zero_padded(rows, 100)
    count = np.int32([np.count_nonzero(rows[:, 4])])
    return {"num_dets": count, "det_boxes": rows[:, :4], "det_scores": rows[:, 4], "det_classes": np.int32(rows[:, 5])}


def tf_ssd(rows):
    rows = zero_padded(rows, 100)
    return {
        "detection_boxes:0": (rows[:, :4] / SCALE)[:, [1, 0, 3, 2]],
        "detection_classes:0": rows[:, 5],
        "detection_scores:0": rows[:, 4],
        "num_detections:0": np.float32(np.count_nonzero(rows[:, 4])),
    }


def mmdeploy(rows):
    rows = zero_padded(rows, 100)
    return {"dets": rows[:, :5], "labels": np.where(rows[:, 4] > 0, rows[:, 5], -1).astype(np.int64)}


def deepstream_split(rows):
    rows = grid(rows)
    return {"boxes": centre(rows), "scores": rows[:, 4:5], "classes": rows[:, 5:]}


def torchvision(rows):
    return {"2734": rows[:, :4], "2712": rows[:, 5].astype(np.int64), "2713": rows[:, 4]}


def yolov7_nms(rows):
    return {"output": np.column_stack([np.zeros(len(rows)), rows[:, [0, 1, 2, 3, 5, 4]]])}


def turned(rows):
    """The same boxes, as a centre, a size and a right angle."""
    return centre(rows)[:, [0, 1, 3, 2]], np.where(rows[:, 4:5] > 0, np.pi / 2, 0)


def obb(rows):
    rows = padded(rows, 300)
    boxes, angles = turned(rows)
    return {"output0": np.hstack([boxes, rows[:, 4:], angles])}


def obb_raw(rows):
    rows = grid(rows)
    boxes, angles = turned(rows)
    return {"output0": np.hstack([boxes, by_class(rows, rows[:, 4]), angles]).T}


def paddle(rows):
    return {"tmp_0": rows[:, [5, 4, 0, 1, 2, 3]], "tmp_1": np.int32([len(rows)])}


def boxes_and_scores(rows):
    rows = grid(rows)
    return {"913": rows[:, :4], "904": by_class(rows, rows[:, 4]).T}


def model_for(outputs, picture="images", operators=(), metadata=None, free_rows=False, extra_inputs=()):
    """Declare a model that returns these tensors."""
    is_tf = picture == "image_tensor:0"
    shape = ("batch", HEIGHT, WIDTH, 3) if is_tf else ("batch", 3, HEIGHT, WIDTH)
    return ModelInfo(
        inputs=(TensorInfo(name=picture, dtype="uint8" if is_tf else "float32", shape=shape), *extra_inputs),
        outputs=tuple(
            TensorInfo(name=name, dtype=tensor.dtype.name, shape=("n" if free_rows else "batch", *tensor.shape[1:]))
            for name, tensor in outputs.items()
        ),
        operators=dict.fromkeys(operators, 1),
        metadata=metadata or {},
    )


@dataclass(frozen=True)
class Detector:
    encode: object
    preset: str
    picture: str = "images"
    operators: tuple = ()
    batched: bool = True
    extra_inputs: tuple = ()

    def outputs(self, *pictures):
        """Encode one batch."""
        parts = [self.encode(rows) for rows in pictures]
        if self.encode is yolov7_nms:
            for position, part in enumerate(parts):
                part["output"][:, 0] = position
        join = np.stack if self.batched else np.concatenate
        tensors = {name: join([part[name] for part in parts]) for name in parts[0]}
        return {name: np.float32(tensor) if tensor.dtype.kind == "f" else tensor for name, tensor in tensors.items()}

    @property
    def model(self):
        outputs = self.outputs(objects())
        return model_for(outputs, self.picture, self.operators, None, not self.batched, self.extra_inputs)


NMS = ("NonMaxSuppression",)
SIZES = TensorInfo(name="orig_target_sizes", dtype="int64", shape=("batch", 2))
DETECTORS = {
    "yolov5": Detector(yolov5, "yolo"),
    "yolov7-nms": Detector(yolov7_nms, "yolo", operators=NMS, batched=False),
    "yolov8": Detector(yolov8, "yolo"),
    "yolo-end-to-end": Detector(lambda rows: {"output0": padded(rows, 300)}, "yolo", operators=("TopK",)),
    "yolo-nms": Detector(lambda rows: {"output0": zero_padded(rows, 300)}, "yolo", operators=NMS),
    "yolox": Detector(yolox, "yolox"),
    "yolox-decoded": Detector(yolox_decoded, "yolox", operators=("Exp",)),
    "ultralytics-rtdetr": Detector(rtdetr, "stretch", operators=("GridSample",)),
    "ultralytics-rtdetr-raw": Detector(rtdetr_raw, "stretch", operators=("GridSample",)),
    "dfine": Detector(dfine, "stretch", extra_inputs=(SIZES,)),
    "dfine-fused": Detector(dfine_fused, "dfine-fused"),
    "detr-softmax": Detector(detr_softmax, "imagenet", "pixel_values"),
    "detr-sigmoid": Detector(detr_sigmoid, "stretch", "pixel_values"),
    "rf-detr": Detector(rf_detr, "imagenet", "input"),
    "efficient-nms": Detector(efficient_nms, "yolo", operators=("TRT::EfficientNMS_TRT",)),
    "deepstream": Detector(lambda rows: {"output": grid(rows)}, "deepstream", "input"),
    "deepstream-split": Detector(deepstream_split, "deepstream", "input"),
    "torchvision": Detector(torchvision, "torchvision", operators=NMS, batched=False),
    "tf-ssd": Detector(tf_ssd, "tf-ssd", "image_tensor:0"),
    "mmdeploy": Detector(mmdeploy, "mmdeploy", "input"),
    "yolo-obb": Detector(obb, "yolo", operators=("TopK",)),
    "yolo-obb-raw": Detector(obb_raw, "yolo"),
    "flat-rows": Detector(paddle, "stretch", "image", batched=False),
    "boxes-and-scores": Detector(boxes_and_scores, "stretch", "input.1"),
}
