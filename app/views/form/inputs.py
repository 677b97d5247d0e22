"""What the model is fed: pictures, exact tensors, and what an earlier comparison passes on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from app.views import text
from app.views.form.fields import Form
from app.views.form.models import declared_shape_text
from app.views.form.preprocessing import Preview, pick_preprocessing
from app.views.uploads import one_saved, saved
from core.comparisons.inheriting import Kept, kept_for
from core.comparisons.request import Request
from core.comparisons.samples import given_shapes
from core.errors import Refused
from core.inputs.arrays import names_text
from core.inputs.picture_tensors import clip_input
from core.inputs.pictures import find_pictures, open_picture
from core.inputs.recipes import Recipe, picture_input, recipe_for
from core.inputs.sample_files import Spec
from core.inputs.samples import companion, input_shape
from core.models.info import ModelInfo
from core.wording import counted, shape_text
from runners.job import Shape
from runners.records import digest

BOXES_IN_VIEW, BOXES_HEIGHT = 4, 460


@dataclass(frozen=True)
class Feed:
    """The request with its inputs, and one sample's shape for each input that does not get random values."""

    request: Request
    shapes: dict[str, Shape]

    def all_shapes(self, model: ModelInfo, hints: Mapping[str, Shape]) -> dict[str, Shape]:
        """Raises Refused."""
        return {i.name: self.shapes.get(i.name) or input_shape(i, hints.get(i.name)) for i in model.inputs}


@dataclass(frozen=True)
class _Box:
    specs: list[Spec]
    below: DeltaGenerator
    """Where its error goes."""


def read_pictures(form: Form, paths: Sequence[Path]) -> Preview:
    """Raises Refused."""

    def read() -> Preview:
        with form.home.scratch() as scratch:
            found = find_pictures(paths, scratch)
            return Preview(open_picture(found[0].path, found[0].name), len(found))

    return form.once("pictures", paths, read)


def pick_inputs(
    form: Form,
    request: Request,
    model: ModelInfo,
    preview: Preview | None,
    from_nvinfer: Mapping[str, object],
    hints: Mapping[str, Shape],
) -> Feed:
    target = picture_input(model)
    of_pictures, remarks = st.container(), st.container(gap="xsmall")
    with st.expander("Exact input tensors", expanded=target is None):
        shared, own = _draw_boxes(form, model)
    shapes = _read_box(form, request, model, None, shared, hints)
    kept = Kept()
    with remarks, form.checking("inputs"):
        if form.like:
            kept = kept_for(form.like.inputs, model, {*shapes, *own}, new_pictures=bool(request.pictures))
            shapes |= {name: form.like.inputs.shapes[name] for name in kept.tensors}
            preview = _show_kept(form, kept) or preview

    recipe, has_pictures = None, bool(request.pictures or kept.pictures)
    if target and has_pictures:
        with of_pictures.container(border=True):
            request, recipe = pick_preprocessing(form, request, model, preview, from_nvinfer, hints)
    for name, box in own.items():
        shapes |= _read_box(form, request, model, name, box, hints, taken=name in shapes)
    with remarks, form.checking("inputs"):
        if has_pictures:
            shapes |= _picture_shapes(model, recipe, shapes, hints)
        elif target:
            recipe = recipe_for(model, "stretch", {}, shapes.get(target.name) or hints.get(target.name))
        filled = {info.name: companion(info, recipe) for info in model.inputs if recipe}
        shapes = {name: array.shape for name, array in filled.items() if array is not None} | shapes
        if not form.faults:
            _show_random(model, shapes)
    tensors = tuple(spec for box in (shared, *own.values()) for spec in box.specs)
    return Feed(request.replace(tensors=tensors, earlier_inputs=form.like.inputs if form.like else None), shapes)


def _draw_boxes(form: Form, model: ModelInfo) -> tuple[_Box, dict[str, _Box]]:
    """Return the box for files that name their inputs, and each input's own box if it holds a file."""
    own = {}
    st.caption("Give an input a picture, `.npy`, `.npz`, raw `.bin`, Polygraphy JSON, or a zip of samples.")
    with st.container(height=BOXES_HEIGHT if len(model.inputs) > BOXES_IN_VIEW else "content", gap="xsmall"):
        for number, info in enumerate(model.inputs, 1):
            # The key follows the name, so a file stays with its input when the model is swapped.
            key = f"tensor-{digest(info.name)[:12]}"
            text.label(info.name, aside=f"{info.dtype} {declared_shape_text(info)}")
            upload = st.file_uploader(f"Input {number}", key=key, label_visibility="collapsed")
            if path := one_saved(form.home, key, upload):
                own[info.name] = _Box([(info.name, path)], st.container())
    uploads = st.file_uploader(
        "Or files for several inputs",
        accept_multiple_files=True,
        key="tensors",
        help="An `.npz` or Polygraphy JSON, a zip of `.npz` samples, or files that are named after their inputs.",
    )
    return _Box([(None, path) for path in saved(form.home, "tensors", uploads)], st.container()), own


def _read_box(
    form: Form,
    request: Request,
    model: ModelInfo,
    name: str | None,
    box: _Box,
    hints: Mapping[str, Shape],
    *,
    taken: bool = False,
) -> dict[str, Shape]:
    shapes: dict[str, Shape] = {}
    if not box.specs:
        return shapes
    preset, overrides = request.preset, request.preprocess
    with box.below, form.checking("input tensors"):
        if taken:
            raise Refused(f"The files for several inputs also hold {name}. Remove one of the two.")
        shapes |= form.once(
            f"shapes of {name!r}",
            (box.specs, model, hints, preset, overrides),
            lambda: given_shapes(form.home, model, box.specs, hints, preset=preset, overrides=overrides),
        )
        text.muted(f"Read as {names_text([f'{key} {shape_text(shape)}' for key, shape in shapes.items()])}.")
    return shapes


def _show_kept(form: Form, kept: Kept) -> Preview | None:
    assert form.like
    if kept.pictures and not form.home.files.has(kept.pictures[0].file):
        raise Refused("The earlier comparison came in a bundle without its pictures. Upload some.")
    parts = [counted(len(kept.pictures), "picture")] if kept.pictures else []
    parts += [f"the tensor for {names_text(kept.tensors)}"] if kept.tensors else []
    if parts:
        text.notice(f"Kept from {form.like.name}: {' and '.join(parts)}. Upload others to replace them.")
    if not kept.pictures:
        return None
    first = kept.pictures[0]
    image = form.once("kept picture", first, lambda: open_picture(form.home.files.path(first.file), first.name))
    return Preview(image, len(kept.pictures))


def _picture_shapes(
    model: ModelInfo, recipe: Recipe | None, given: Mapping[str, Shape], hints: Mapping[str, Shape]
) -> dict[str, Shape]:
    if target := picture_input(model):
        if target.name in given:
            raise Refused(f"The input {target.name} has both pictures and a tensor. Remove one of the two.")
        return {target.name: recipe.shape} if recipe else {}
    if clip := clip_input(model):
        text.notice("This model takes a clip, so the pictures are stacked as its frames.")
        return {clip.name: input_shape(clip, hints.get(clip.name))}
    raise Refused("This model takes no picture. Remove the pictures, and give it tensors or nothing.")


def _show_random(model: ModelInfo, shapes: Mapping[str, Shape]) -> None:
    names = [info.name for info in model.inputs if info.name not in shapes and not info.is_shape_tensor]
    if names:
        target = picture_input(model)
        hint = "Add pictures: a detector finds nothing in noise. " if target and target.name in names else ""
        which = f"the input{'s' * (len(names) > 1)} {names_text(names)}"
        text.notice(f"{hint}Seeded random values go into {which}, and the results are labelled synthetic.")
