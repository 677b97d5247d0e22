"""Names for class ids."""

from collections.abc import Mapping, Sequence

from core.detections.decode import Decoder
from core.detections.metadata import declared_names
from core.models.info import ModelInfo

COCO = (
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat", "traffic light",
    "fire hydrant", "stop sign", "parking meter", "bench", "bird", "cat", "dog", "horse", "sheep", "cow",
    "elephant", "bear", "zebra", "giraffe", "backpack", "umbrella", "handbag", "tie", "suitcase", "frisbee",
    "skis", "snowboard", "sports ball", "kite", "baseball bat", "baseball glove", "skateboard", "surfboard",
    "tennis racket", "bottle", "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple",
    "sandwich", "orange", "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch",
    "potted plant", "bed", "dining table", "toilet", "tv", "laptop", "mouse", "remote", "keyboard", "cell phone",
    "microwave", "oven", "toaster", "sink", "refrigerator", "book", "clock", "vase", "scissors", "teddy bear",
    "hair drier", "toothbrush",
)  # fmt: skip

_UNUSED_COCO_IDS = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}
_COCO_IDS = {"coco80": range(80), "coco91": sorted(set(range(1, 91)) - _UNUSED_COCO_IDS)}


def class_names(model: ModelInfo, decoder: Decoder | None, labels: Sequence[str] | None = None) -> Mapping[int, str]:
    """Take names from the user's labels, else the metadata, else COCO if it is plausible. Ids may be missing."""
    if labels:
        return {label: name for label, name in enumerate(labels) if name}
    if names := declared_names(model):
        return names
    if decoder and decoder.class_ids:
        return dict(zip(_COCO_IDS[decoder.class_ids], COCO, strict=True))
    return {}
