"""The preprocessing form, beside a preview of what the network sees."""

from collections.abc import Mapping
from typing import NamedTuple, get_args

import streamlit as st
from PIL import Image

from app.views import text
from app.views.form.fields import Form
from core.comparisons.inheriting import with_kept_preprocessing
from core.comparisons.request import Request
from core.comparisons.space import WORTH_SAYING_BYTES, space_for
from core.detections.recognise import preset_for
from core.inputs.preprocess import canvas
from core.inputs.recipes import PRESETS, Recipe, picture_input, recipe_for
from core.models.info import ModelInfo
from core.records import TENSORS
from core.wording import counted
from runners.job import Shape

LABELS = {
    "resize": "Resize",
    "anchor": "Anchor",
    "pad": "Pad colour",
    "width": "Width",
    "height": "Height",
    "interpolation": "Interpolation",
    "scale": "Scale",
    "mean": "Mean",
    "std": "Standard deviation",
    "channels": "Channel order",
    "layout": "Layout",
    "dtype": "Type",
}


class Preview(NamedTuple):
    first: Image.Image
    pictures: int


def _spelled(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_spelled, value))
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def pick_preprocessing(
    form: Form,
    request: Request,
    model: ModelInfo,
    preview: Preview | None,
    from_nvinfer: Mapping[str, object],
    hints: Mapping[str, Shape],
) -> tuple[Request, Recipe | None]:
    """Add the preset and the user's changes to the request, and return the recipe that they give, if they are valid."""
    left, right = st.columns([3, 2])
    recipe, target = None, picture_input(model)
    hint = hints.get(target.name) if target else None
    with left, form.checking("preprocessing"):
        st.subheader("Preprocessing", anchor=False)
        guess = preset_for(model, None if request.layout == TENSORS else request.layout)
        if from_nvinfer:
            st.caption("As the nvinfer file says.")
            preset, start = guess, dict(from_nvinfer)
        else:
            preset, start = _pick_preset(form, model, guess, hints)
        adjusted = _adjust(form, "nvinfer" if from_nvinfer else preset, recipe_for(model, preset, start, hint))
        if adjusted and not from_nvinfer:
            form.memory["preset"] = preset
        recipe = recipe_for(model, preset, start | adjusted, hint)
        request = request.replace(preset=None if from_nvinfer else preset, preprocess=start | adjusted)
        pictures = counted(preview.pictures, "picture") if preview else "Pictures"
        text.muted(f"{pictures} → {recipe.outline}. Every cell gets exactly the same input.")
        if changed := [field for field in request.preprocess if not from_nvinfer]:
            values = (f"{LABELS.get(field, field).lower()} {_spelled(getattr(recipe, field))}" for field in changed)
            text.muted(f"Changed from the preset: {'; '.join(values)}.")
        space = space_for(form.home, model, recipe, preview.pictures if preview else 0)
        if space.needed_bytes >= WORTH_SAYING_BYTES:
            text.muted(space.sentence)
    if preview and recipe:
        right.image(canvas(preview.first, recipe), caption="What the network sees", width="stretch")
    return request, recipe


def _pick_preset(form: Form, model: ModelInfo, guess: str, hints: Mapping[str, Shape]) -> tuple[str, dict[str, object]]:
    """A preset that the user has chosen or adjusted stays when the model changes. Any other follows the guess."""
    earlier = form.like.inputs if form.like else None
    usual = earlier.preset if earlier and earlier.preset and earlier.preset in PRESETS else guess
    shown: str = form.memory.get("preset", usual)
    about = "trtdiff guesses the preset from the model's names, shapes and metadata."
    preset = st.selectbox("Preset", list(PRESETS), list(PRESETS).index(shown), key=f"preset-{usual}", help=about)
    if preset != shown:
        form.memory["preset"] = preset
    if not (earlier and preset == earlier.preset):
        return preset, {}
    other = f" For this model alone, trtdiff would guess {guess}." if guess != preset else ""
    text.muted(f"As in the earlier comparison.{other}")
    return preset, with_kept_preprocessing(earlier, model, hints, {})


def _adjust(form: Form, preset: str, usual: Recipe) -> dict[str, object]:
    """Return what the user has typed over a preset. The other fields follow the model and the shape flags."""
    adjusted: dict[str, object] = form.memory.setdefault(f"adjusted-{preset}", {})
    with st.popover("Adjust", icon=":material/tune:"):
        columns = st.columns(3)
        for index, (field, label) in enumerate(LABELS.items()):
            default = _spelled(getattr(usual, field))
            shown, key = str(adjusted.get(field, default)), f"recipe-{preset}-{field}-{default}"
            choices = [c for c in get_args(Recipe.model_fields[field].annotation) if isinstance(c, str)]
            column = columns[index % 3]
            value = (
                column.selectbox(label, choices, choices.index(shown), key=key)
                if choices
                else column.text_input(label, shown, key=key, disabled=field == "dtype")
            )
            if value.strip() in (default, ""):
                adjusted.pop(field, None)
            else:
                adjusted[field] = value
    return dict(adjusted)
