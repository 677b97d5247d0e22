"""The preprocessing form, beside a preview of what the network sees."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import get_args

import streamlit as st
from PIL import Image

from app.views import text
from core.comparisons.space import space_for
from core.detections.recognise import preset_for
from core.home import Home
from core.inputs.pictures import find_pictures, open_picture
from core.inputs.preprocess import canvas
from core.inputs.recipes import PRESETS, Recipe, recipe_for
from core.models.info import ModelInfo
from core.wording import counted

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


def _first_picture(home: Home, paths: Sequence[Path]) -> tuple[Image.Image, int]:
    if st.session_state.get("previewed") != paths:
        with home.scratch() as scratch:
            found = find_pictures(paths, scratch)
            st.session_state.update(preview=(open_picture(found[0].path, found[0].name), len(found)), previewed=paths)
    preview: tuple[Image.Image, int] = st.session_state["preview"]
    return preview


def _spelled(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_spelled, value))
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def pick_preprocessing(
    home: Home, model: ModelInfo, pictures: Sequence[Path], from_nvinfer: Mapping[str, object]
) -> tuple[str | None, dict[str, str], Recipe]:
    """Return the preset, what the user changed in it, and the recipe that results. An nvinfer file needs no preset."""
    image, count = _first_picture(home, pictures)
    left, right = st.columns([3, 2])
    with left:
        st.subheader("Preprocessing", anchor=False)
        preset, start = preset_for(model), dict(from_nvinfer)
        if start:
            st.caption("As the nvinfer file says.")
        else:
            help = "trtdiff guesses the preset from the model's names, shapes and metadata."
            preset = st.selectbox("Preset", list(PRESETS), list(PRESETS).index(preset), help=help)
        usual, overrides = recipe_for(model, preset, start), {}
        with st.popover("Adjust", icon=":material/tune:"):
            columns = st.columns(3)
            for index, (field, label) in enumerate(LABELS.items()):
                shown, key = _spelled(getattr(usual, field)), f"recipe-{usual}-{field}"
                choices = [c for c in get_args(Recipe.model_fields[field].annotation) if isinstance(c, str)]
                column = columns[index % 3]
                value = (
                    column.selectbox(label, choices, choices.index(shown), key=key)
                    if choices
                    else column.text_input(label, shown, key=key, disabled=field == "dtype")
                )
                if value != shown:
                    overrides[field] = value
        recipe = recipe_for(model, preset, start | overrides)
        text.muted(f"{counted(count, 'picture')} → {recipe.outline}. Every cell gets exactly the same input.")
        text.muted(space_for(home, model, recipe, count).sentence)
    right.image(canvas(image, recipe), caption="What the network sees", width="stretch")
    return None if start else preset, overrides, recipe
