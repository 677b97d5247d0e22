"""The options that most comparisons leave as they are. Each group is folded away until it is opened."""

import streamlit as st

from app.views import text
from app.views.form.fields import Form
from app.views.form.models import read_model, show_signature
from app.views.form.nvinfer import pick_nvinfer
from app.views.pickers import pick_result
from app.views.reading import pick_annotations, pick_layout
from app.views.uploads import one_saved, saved
from core.comparisons.changes import check_view
from core.comparisons.reference_model import check_reference_model
from core.comparisons.request import Request
from core.flags.calibration import read_cache
from core.inputs.arrays import names_text
from core.inputs.labels import read_labels
from core.inputs.nvinfer import Nvinfer
from core.records import TENSORS, StoredModel, View
from core.wording import counted

GROUPS = (
    "Reading the outputs",
    "A reference model",
    "Add a result made elsewhere",
    "Take the settings from DeepStream",
    "Time limit, rebuilding and INT8 calibration",
    "The model's inputs and outputs",
)


def pick_options(form: Form, request: Request, model: StoredModel) -> tuple[Request, Nvinfer | None]:
    text.label("More options")
    with st.container(gap="xsmall"):
        reading, reference, elsewhere, deepstream, building, signature = map(st.expander, GROUPS)
    with deepstream:
        request, config = pick_nvinfer(form, request, model.info)
    with reading:
        request = _reading(form, request, config)
    with reference:
        request = _reference(form, request, model)
    with elsewhere:
        request = request.replace(results=pick_result(form.home, "result"))
    with building:
        request = _building(form, request)
    with signature:
        show_signature(model.info)
    return request, config


def _reading(form: Form, request: Request, config: Nvinfer | None) -> Request:
    earlier = form.like.view if form.like else View()
    usual = config.threshold if config and config.threshold is not None else earlier.threshold
    left, right = st.columns([1, 2])
    threshold = left.number_input("Score threshold", 0.0, 1.0, usual, 0.05)
    with right:
        layout = pick_layout(earlier.layout, "new")
    with form.checking("output layout"):
        check_view(View(layout=layout))

    labels = request.labels or earlier.labels
    path = one_saved(form.home, "labels", st.file_uploader("Class names, one per line", key="labels"))
    with form.checking("class names"):
        if path:
            labels = read_labels(path)
        elif labels and not request.labels:
            text.muted(f"The earlier comparison's {counted(len(labels), 'name')} stay, unless you upload others.")
    inherited = form.like.annotations if form.like and layout != TENSORS else None
    annotations = pick_annotations(form.home, "annotations", inherited) or inherited
    if tolerance := earlier.tolerance:
        text.muted(f"As before, tensors match up to {tolerance.match:g}, and are wrong from {tolerance.wrong:g}.")
    return request.replace(
        threshold=threshold, layout=layout, labels=labels, annotations=annotations, tolerance=tolerance
    )


def _reference(form: Form, request: Request, model: StoredModel) -> Request:
    st.caption(
        "ONNX Runtime runs it in place of your model: the float original of a quantized model, or a copy without "
        "plugins. It needs the same input and output names."
    )
    uploads = st.file_uploader("Reference model", accept_multiple_files=True, key="reference")
    with form.checking("reference model"):
        if reference := read_model(form, "reference", uploads):
            check_reference_model(model, reference)
            request = request.replace(reference_model=reference)
    return request


def _building(form: Form, request: Request) -> Request:
    earlier = form.like.options if form.like else None
    usual = max(1.0, float((earlier and earlier.timeout_s) or form.home.settings.timeout_s))
    timeout_s = st.number_input("Time limit for each cell (s)", 1.0, None, usual, 60.0, format="%.0f", width=220)
    rebuild = st.checkbox("Build again even if a result is stored")
    about = "Use one with `--int8 --calib=NAME`."
    uploads = st.file_uploader("INT8 calibration caches", accept_multiple_files=True, key="caches", help=about)
    calibrations = dict(earlier.calibrations) if earlier else {}
    if calibrations:
        text.muted(f"Kept from the earlier comparison: {names_text(list(calibrations))}.")
    with form.checking("calibration caches"):
        calibrations |= {path.name: read_cache(path) for path in saved(form.home, "caches", uploads)}
    return request.replace(timeout_s=timeout_s, rebuild=rebuild, calibrations=calibrations)
