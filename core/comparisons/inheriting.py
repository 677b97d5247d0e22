"""What a comparison of another model keeps from an earlier one's inputs. New inputs replace the earlier ones."""

import contextlib
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from core.errors import Refused
from core.home import Home
from core.inputs.arrays import fits_shape, is_integer, names_text
from core.inputs.picture_tensors import clip_input
from core.inputs.recipes import PRESETS, picture_input, recipe_for
from core.inputs.sample_files import Spec
from core.models.info import ModelInfo
from core.records import Inputs, Picture
from core.wording import shape_text
from runners.job import Shape


@dataclass(frozen=True)
class Kept:
    pictures: Sequence[Picture] = ()
    tensors: Sequence[str] = ()
    """The inputs whose exact tensors are kept."""


def fit_as_they_are(home: Home, earlier: Inputs, model: ModelInfo) -> bool:
    """Whether a model accepts the very same tensors. Pictures can be stacked to any batch size."""
    for info in model.inputs:
        shape = earlier.shapes.get(info.name)
        if shape is None or (info.shape is not None and len(shape) != len(info.shape)):
            return False
        axes = list(zip(shape, info.shape or (), strict=False))[bool(earlier.pictures) :]
        if any(size != axis for size, axis in axes if isinstance(axis, int)):
            return False
        if home.files.array(earlier.samples[0].tensors[info.name]).dtype.name != info.dtype:
            return False
    return len(earlier.shapes) == len(model.inputs)


def kept_for(earlier: Inputs, model: ModelInfo, given: Collection[str], *, new_pictures: bool) -> Kept:
    """`given` are the inputs that get new tensors. Raises Refused where random values would replace earlier data."""
    target = picture_input(model) or clip_input(model)
    pictures = [] if new_pictures or (target.name in given if target else given) else earlier.pictures
    if pictures and not target:
        raise Refused("This model takes no picture, so the earlier comparison's do not fit. Give it tensors.")
    fed = {*given, *([target.name] if target and (pictures or new_pictures) else [])}
    exact = [name for name, origin in earlier.origins.items() if origin == "file" and name not in fed]
    inputs = {info.name: info for info in model.inputs}
    for name in exact:
        if name in inputs and not fits_shape(earlier.shapes[name], inputs[name]):
            raise Refused(
                f"The earlier comparison's tensor for {name} ({shape_text(earlier.shapes[name])}) does not fit this "
                "model. Give that input a new one."
            )
    unused = [name for name in exact if name not in inputs]
    unfed = [name for name in inputs if name not in fed and name not in earlier.origins]
    if unused and unfed:
        raise Refused(
            f"The earlier comparison has tensors for {names_text(unused)}, which do not fit this model's "
            f"{names_text(unfed)}. Give new ones."
        )
    return Kept(pictures, [name for name in exact if name in inputs])


def kept_tensor_files(home: Home, earlier: Inputs, names: Sequence[str], folder: Path) -> list[Spec]:
    """Write kept tensors as files, which are then read like the user's. One that never varies is written once."""
    specs: list[Spec] = []
    for name in names:
        varies = len({sample.tensors[name] for sample in earlier.samples}) > 1
        for sample in earlier.samples if varies else earlier.samples[:1]:
            path = Path(folder, str(len(specs)), f"{Path(sample.name or 'earlier').stem}.npy")
            path.parent.mkdir()
            specs.append((name, shutil.copyfile(home.files.path(sample.tensors[name]), path)))
    return specs


def with_kept_preprocessing(
    earlier: Inputs, model: ModelInfo, hints: Mapping[str, Shape], overrides: Mapping[str, object]
) -> dict[str, object]:
    """Add the earlier changes to the earlier preset, as far as this model and the shape flags allow them."""
    recipe, preset, target = earlier.recipe, earlier.preset, picture_input(model)
    if not (recipe and preset and preset in PRESETS and target):
        return dict(overrides)
    hint = hints.get(target.name)
    usual = recipe_for(model, preset, {}, hint)
    decided = {"dtype", "layout", *(("width", "height") if hint or "size" in overrides else ())}
    if is_integer(usual.dtype) != is_integer(recipe.dtype):
        decided |= {"scale", "mean", "std"}
    kept = {}
    for field, value in recipe:
        if field not in decided and value != getattr(usual, field):
            with contextlib.suppress(Refused):
                recipe_for(model, preset, {field: value}, hint)
                kept[field] = value
    return kept | dict(overrides)
