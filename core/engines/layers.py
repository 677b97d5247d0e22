"""An engine's layers, from the inspector's JSON, and two engines' layers side by side."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

from core.errors import Refused
from runners.records import Record

Item = TypeVar("Item")
Change = Literal["same", "other fusion", "other precision", "other tactic", "only in a", "only in b"]

# The least precise type comes first. TensorRT 10 names the type in a sentence about the layout; 11 gives it alone.
PRECISIONS = {
    name: re.compile(rf"\b({words})\b", re.IGNORECASE)
    for name, words in {
        "fp4": "fp4",
        "int4": "int4",
        "fp8": "fp8",
        "int8": "int8",
        "bf16": "bf16|bfloat16",
        "fp16": "fp16|half",
        "fp32": "fp32|float",
        "int64": "int64",
        "int32": "int32",
        "uint8": "uint8",
        "bool": "bool",
    }.items()
}
HIDDEN = "hidden"
"""Stands for the types inside a layer that TensorRT's compiler made and does not describe."""
KERNEL_TYPES = {"bf16": re.compile(r"bf16"), "fp16": re.compile(r"(?<!b)fp?16|_h\d{3,5}")}
ONNX_NODE = re.compile(r"\[ONNX Layer: (.*?)\](?=[\x1e\x1f]|\s*\[|\s*$)")
COMPILER_SUFFIX = re.compile(r"_myl\d+_\d+$")
GENERATED_NAME = re.compile(r"__my|Reformatting |\(Unnamed |\{ForeignNode|ONNXTRT_")


class Layer(Record):
    name: str
    type: str | None = None
    precision: str | None = None
    """The least precise type among its inputs, or tf32 if the name of its tactic says so."""
    tactic: str | None = None
    nodes: tuple[str, ...] = ()
    """The ONNX nodes that were fused into it."""


class LayerRow(Record):
    """The layers of two engines that compute the same ONNX nodes."""

    change: Change
    nodes: tuple[str, ...]
    a: tuple[Layer, ...]
    b: tuple[Layer, ...]


def _precision(entry: dict[str, Any], tactic: str) -> str | None:
    tensors = entry.get("Inputs") or entry.get("Outputs") or []
    types = " ".join(str(tensor.get("Datatype") or tensor.get("Format/Datatype") or "") for tensor in tensors)
    precision = next((name for name, words in PRECISIONS.items() if words.search(types)), None)
    return "tf32" if precision == "fp32" and "tf32" in tactic else precision


def _nodes_in_name(name: str) -> list[str]:
    """Read the nodes from a fused layer's name, in which they are joined by + or ||, sometimes inside PWN(...)."""
    parts = re.split(r" \+ | \|\| |, ", COMPILER_SUFFIX.sub("", name).replace("PWN(", ""))
    return [] if name.startswith("Reformatting ") else [p.rstrip(")") for p in parts if not GENERATED_NAME.match(p)]


def _layer(entry: str | dict[str, Any]) -> Layer:
    if isinstance(entry, str):
        return Layer(name=entry, nodes=tuple(_nodes_in_name(entry)))
    tactic = entry.get("TacticName") or entry.get("TacticValue") or ""
    nodes = ONNX_NODE.findall(entry["Metadata"]) if "Metadata" in entry else _nodes_in_name(entry["Name"])
    return Layer(
        name=entry["Name"],
        type=entry.get("LayerType"),
        precision=_precision(entry, tactic),
        tactic=tactic or None,
        nodes=tuple(dict.fromkeys(nodes)),
    )


def _number_types(entry: str | dict[str, Any]) -> set[str]:
    if isinstance(entry, str) or "Outputs" not in entry:
        return {HIDDEN}
    tensors = [*entry.get("Inputs", ()), *entry["Outputs"], *entry.get("Constants", ()), entry.get("Weights") or {}]
    types = " ".join(str(tensor.get(key, "")) for tensor in tensors for key in ("Datatype", "Format/Datatype", "Type"))
    found = {name for name, words in PRECISIONS.items() if words.search(types)}
    kernel = re.sub(r"0x[0-9a-f]+", "", entry.get("TacticName") or "")
    found |= {name for name, words in KERNEL_TYPES.items() if words.search(kernel)}
    return found | {HIDDEN} if entry.get("LayerType") == "Myelin" else found


def read_layers(path: Path) -> list[Layer]:
    """Read what the engine inspector or trtexec's --exportLayerInfo wrote, in the order of execution."""
    return read_entries(path, _layer)


def read_number_types(path: Path) -> tuple[str, ...]:
    """Return every type that an engine's tensors, weights and kernels have."""
    return tuple(sorted(set().union(*read_entries(path, _number_types))))


def read_entries(path: Path, convert: Callable[[str | dict[str, Any]], Item]) -> list[Item]:
    try:
        # TensorRT leaves the control characters that separate node names unescaped.
        data = json.loads(path.read_bytes(), strict=False)
        return [convert(entry) for entry in (data if isinstance(data, list) else data["Layers"])]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Refused(
            f"{path.name} is not the engine inspector's JSON, which has a list of Layers. "
            "Export it with --exportLayerInfo and --profilingVerbosity=detailed."
        ) from error


def _keys(layer: Layer) -> tuple[str, ...]:
    """A layer that comes from no ONNX node, such as a reformat, is matched by its name."""
    return layer.nodes or (COMPILER_SUFFIX.sub("", layer.name),)


def _groups(layers: Sequence[Layer]) -> list[list[int]]:
    """Group the positions of layers that are linked by shared nodes, in order of first appearance."""
    by_key = defaultdict(list)
    for position, layer in enumerate(layers):
        for key in _keys(layer):
            by_key[key].append(position)
    groups = []
    for layer in layers:
        group, pending = set(), list(_keys(layer))
        while pending:
            for position in by_key.pop(pending.pop(), []):
                if position not in group:
                    group.add(position)
                    pending += _keys(layers[position])
        if group:
            groups.append(sorted(group))
    return groups


def _change(a: Sequence[Layer], b: Sequence[Layer]) -> Change:
    def differ(field: Literal["precision", "tactic"]) -> bool:
        """A field that one engine does not report does not count as a difference."""
        left, right = (Counter((frozenset(x.nodes), getattr(x, field)) for x in side) for side in (a, b))
        return left != right and all(any(getattr(layer, field) for layer in side) for side in (a, b))

    if not a or not b:
        return "only in a" if a else "only in b"
    if Counter(frozenset(layer.nodes) for layer in a) != Counter(frozenset(layer.nodes) for layer in b):
        return "other fusion"
    if differ("precision"):
        return "other precision"
    return "other tactic" if differ("tactic") else "same"


def compare_layers(a: Sequence[Layer], b: Sequence[Layer]) -> list[LayerRow]:
    """Align two engines by ONNX nodes, in the first one's order. A row shows its most serious change."""
    layers, rows = [*a, *b], []
    for group in _groups(layers):
        left = tuple(layers[position] for position in group if position < len(a))
        right = tuple(layers[position] for position in group if position >= len(a))
        nodes = tuple(dict.fromkeys(node for layer in left + right for node in layer.nodes))
        rows.append(LayerRow(change=_change(left, right), nodes=nodes, a=left, b=right))
    return rows
