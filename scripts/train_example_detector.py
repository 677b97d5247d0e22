"""Train the example detector on drawn shapes, export it, and measure the exported file on scenes it has not seen.

Usage, from the checkout: python -m scripts.train_example_detector [OUT.onnx] [--steps N]
Needs torch, onnx, onnxruntime and pillow, and a few minutes of one CPU core.

The model is a small relative of RT-DETR. A convolutional encoder proposes a box at every cell; the best 100 become
queries, which attend to each other and sample the features inside their boxes. It needs no NMS.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from PIL import Image, ImageOps
from torch import Tensor, nn
from torch.nn import functional

from core.examples.shapes import CLASS_NAMES, WIDTH, draw_scene

SIZE, CELLS, CHANNELS = 160, 20, 48
QUERIES, POINTS, ROWS = 100, 9, 300
CLASSES, MAX_SHAPES = len(CLASS_NAMES), 7
TRAINING_SEEDS, HELD_OUT_SEEDS = range(10_000, 13_000), range(500)
BATCH, THRESHOLD = 16, 0.45


def convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())


def perceptron(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, CHANNELS), nn.ReLU(), nn.Linear(CHANNELS, outputs))


def lattice(count: int) -> Tensor:
    """The x and y of the centres of count × count cells that tile the unit square."""
    steps = (torch.arange(count) + 0.5) / count
    return torch.cartesian_prod(steps, steps).flip(-1)


def overlaps(a: Tensor, b: Tensor) -> Tensor:
    """Intersection over union of every box in `a` with every box in `b`."""
    # Measured in cells, areas stay well inside FP16's range.
    a, b = a[:, :, None] * CELLS, b[:, None] * CELLS

    def area(low: Tensor, high: Tensor) -> Tensor:
        sides = (high - low).relu()
        return sides[..., 0] * sides[..., 1]

    shared = area(torch.maximum(a[..., :2], b[..., :2]), torch.minimum(a[..., 2:], b[..., 2:]))
    return shared / (area(a[..., :2], a[..., 2:]) + area(b[..., :2], b[..., 2:]) - shared + 0.01)


def pick(rows: Tensor, indices: Tensor) -> Tensor:
    return rows.gather(1, indices[..., None].expand(-1, -1, rows.shape[-1]))


class Encoder(nn.Module):
    """Features, and for every cell how central it is to a shape, that shape's class and its box."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(convolution(3, 16, 2), convolution(16, 24, 2), convolution(24, CHANNELS, 2))
        self.coarse = nn.Sequential(convolution(CHANNELS, 64, 2), convolution(64, 64), convolution(64, CHANNELS))
        self.merge = convolution(CHANNELS, CHANNELS)
        self.norm = nn.LayerNorm(CHANNELS)
        self.head = perceptron(CHANNELS, 1 + CLASSES + 4)
        self.register_buffer("centres", lattice(CELLS).repeat(1, 2))
        self.register_buffer("reach", torch.tensor([-0.2, -0.2, 0.2, 0.2]))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        fine = self.fine(images)
        features = self.merge(fine + functional.interpolate(self.coarse(fine), scale_factor=2.0))
        tokens = self.norm(features.flatten(2).transpose(1, 2))
        centrality, logits, sides = self.head(tokens).split([1, CLASSES, 4], -1)
        return features, tokens, centrality[..., 0] - 3, logits, self.centres + self.reach * sides.sigmoid()


class Decoder(nn.Module):
    """One layer of attention between queries, and one of deformable attention to the features."""

    def __init__(self) -> None:
        super().__init__()
        self.values = nn.Conv2d(CHANNELS, 16, 1)
        self.offsets = nn.Linear(CHANNELS, POINTS * 2)
        self.sampled = nn.Linear(16 * POINTS, CHANNELS)
        self.feed_forward = perceptron(CHANNELS, CHANNELS)
        self.norms = nn.ModuleList(nn.LayerNorm(CHANNELS) for _ in range(2))
        self.class_head = perceptron(CHANNELS, CLASSES)
        self.box_head = perceptron(CHANNELS, 4)
        self.repeat_head = nn.Linear(1, 1)
        nn.init.constant_(self.repeat_head.weight, -1)
        nn.init.zeros_(self.repeat_head.bias)
        self.register_buffer("points", lattice(3))
        self.register_buffer("ranked_above", torch.ones(QUERIES, QUERIES).tril(-1))

    def forward(self, features: Tensor, queries: Tensor, centrality: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        # Queries on one shape come to agree, so it hardly matters which of them rounding puts first.
        attention = (12 * overlaps(boxes, boxes) + 1.5 * centrality[:, None]).softmax(-1)
        queries, boxes = attention @ queries, attention @ boxes
        corner, extent = boxes[..., :2], boxes[..., 2:] - boxes[..., :2]
        points = self.points + 0.2 * self.offsets(queries).tanh().reshape(-1, QUERIES, POINTS, 2)
        grid = 2 * (corner[:, :, None] + points * extent[:, :, None]) - 1
        samples = functional.grid_sample(self.values(features), grid, align_corners=False)
        queries = self.norms[0](queries + self.sampled(samples.permute(0, 2, 3, 1).flatten(2)))
        queries = self.norms[1](queries + self.feed_forward(queries))
        # The overlap with a better query is what lets the model learn to report each shape once.
        repeat = (overlaps(boxes, boxes) * self.ranked_above).amax(-1, keepdim=True)
        logits = self.class_head(queries) + self.repeat_head(16 * (repeat - 0.2).relu())
        return logits, boxes + 0.02 * self.box_head(queries)


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.decoder = Encoder(), Decoder()

    def decode(self, features: Tensor, tokens: Tensor, centrality: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        best, cells = centrality.detach().topk(QUERIES)
        return self.decoder(features, pick(tokens, cells), best, pick(boxes.detach(), cells))

    def forward(self, images: Tensor) -> Tensor:
        """Rows of label, score, x1, y1, x2, y2, best first."""
        features, tokens, centrality, _, proposals = self.encoder(images)
        logits, boxes = self.decode(features, tokens, centrality, proposals)
        scores, indices = logits.sigmoid().flatten(1).topk(ROWS)
        queries = indices // CLASSES
        labels = (indices - queries * CLASSES).float()
        return torch.cat([labels[..., None], scores[..., None], pick(boxes, queries)], -1)


def load_scenes(seeds: range) -> tuple[Tensor, Tensor]:
    """Letterboxed pictures as bytes, and rows of label and corners in which label -1 is padding."""
    pictures, truth = [], torch.full((len(seeds), MAX_SHAPES, 5), -1.0)
    for i, seed in enumerate(seeds):
        picture, boxes = draw_scene(seed)
        pictures.append(np.asarray(ImageOps.pad(picture, (SIZE, SIZE), Image.Resampling.BILINEAR, centering=(0, 0))))
        truth[i, : len(boxes)] = torch.tensor(boxes) / torch.tensor([1, WIDTH, WIDTH, WIDTH, WIDTH])
    return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2), truth


def augment(pictures: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    images = pictures[:, torch.randperm(3)] / 255 * torch.empty(len(pictures), 3, 1, 1).uniform_(0.85, 1.1)
    if torch.rand(()) < 0.5:
        label, x1, y1, x2, y2 = truth.unbind(-1)
        images, truth = images.flip(-1), torch.stack([label, 1 - x2, y1, 1 - x1, y2], -1)
    return images.contiguous(memory_format=torch.channels_last), truth


def loss_of(model: Detector, images: Tensor, truth: Tensor) -> Tensor:
    features, tokens, centrality, cell_logits, proposals = model.encoder(images)
    labels, boxes, is_real = truth[..., 0].long(), truth[..., 1:], truth[..., 0] >= 0
    shapes = is_real.sum()

    # The encoder: every cell near a shape's centre learns that shape.
    distance = torch.cdist(lattice(CELLS)[None], (boxes[..., :2] + boxes[..., 2:]) / 2) * CELLS
    nearness, nearest = ((-(distance**2) / 1.5).exp() * is_real[:, None]).max(-1)
    class_error = functional.cross_entropy(cell_logits.mT, labels.gather(1, nearest).clamp(min=0), reduction="none")
    box_error = (proposals - pick(boxes, nearest)).abs().sum(-1) * CELLS
    loss = functional.binary_cross_entropy_with_logits(centrality, nearness, reduction="sum") / shapes / 2
    loss = loss + ((class_error + box_error) * nearness).sum() / nearness.sum()

    # The decoder: of the queries on a shape, all learn its box, and only the first its class.
    logits, refined = model.decode(features, tokens, centrality, proposals)
    covers = (overlaps(refined.detach(), boxes) > 0.5) & is_real[:, None]
    is_first = (covers & (covers.cumsum(1) == 1)).float()
    targets = (is_first @ functional.one_hot(labels.clamp(min=0), CLASSES).float()).clamp(max=0.97)
    loss = loss + functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum") / shapes
    box_error = (refined[:, :, None] - boxes[:, None]).abs().sum(-1) * CELLS
    return loss + (box_error * covers).sum() / covers.sum().clamp(min=1)


def train(steps: int) -> Detector:
    pictures, truth = load_scenes(TRAINING_SEEDS)
    model = Detector().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=steps, pct_start=0.1)
    for step in range(steps):
        chosen = torch.randint(len(pictures), (BATCH,))
        loss = loss_of(model, *augment(pictures[chosen], truth[chosen]))
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5)
        optimizer.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step:5}  loss {loss.item():.3f}", flush=True)
    return model.to(memory_format=torch.contiguous_format).eval()


def export(model: Detector, out: Path) -> None:
    torch.onnx.export(
        model,
        (torch.zeros(2, 3, SIZE, SIZE),),
        out,
        input_names=["images"],
        output_names=["output"],
        dynamic_axes={"images": {0: "batch"}, "output": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )
    exported = onnx.load(out)
    exported.graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info("output", onnx.TensorProto.FLOAT, ["batch", ROWS, 6])
    )
    onnx.helper.set_model_props(exported, {"names": repr(dict(enumerate(CLASS_NAMES)))})
    onnx.save(exported, out)


def measure(path: Path) -> None:
    """A shape is found by a detection of its class with an IoU of 0.75 or more. A second one on it counts as false."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    pictures, truth = load_scenes(HELD_OUT_SEEDS)
    rows = torch.cat([torch.tensor(session.run(None, {"images": (b / 255).numpy()})[0]) for b in pictures.split(BATCH)])
    is_reported, is_real = rows[..., 1] >= THRESHOLD, truth[..., 0] >= 0
    is_candidate = is_reported[..., None] & (rows[..., :1] == truth[:, None, :, 0])
    best = (overlaps(rows[..., 2:], truth[..., 1:]) * is_candidate).amax(1)[is_real]
    found, scores = (best >= 0.75).sum(), rows[..., 1][is_reported]
    print(
        f"{len(truth)} scenes, {len(best)} shapes: precision {found / len(scores):.4f}, recall {found / len(best):.4f}"
    )
    print(f"mean IoU {best.mean():.3f}; {(scores > 0.8).float().mean():.2%} of detections score above 0.8")


def main() -> None:
    parser = argparse.ArgumentParser(description="Train and export the example detector.")
    parser.add_argument("out", nargs="?", type=Path, default=Path("core/examples/shapes-detector.onnx"))
    parser.add_argument("--steps", type=int, default=3000)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    export(train(arguments.steps), arguments.out)
    measure(arguments.out)


if __name__ == "__main__":
    main()
