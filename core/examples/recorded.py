"""A real silent fault, recorded on a GPU, so that a machine without one can show what trtdiff is for.

The zip is a bundle without the model and the photographs. `scripts/trim_bundle.py` has removed its reproducer.
"""

from pathlib import Path

from core.comparisons import storage
from core.home import Home
from core.records import Comparison

BUNDLE = Path(__file__).with_name("recorded.zip")
NAME = "Recorded run: DETR-ResNet-50"
TITLE = "See a real silent fault, recorded on a GPU"
STORY = (
    "TensorRT-RTX 1.6 built DETR-ResNet-50 on an H200 with default flags and reported no error. "
    "The engine finds one object twice, and a score moves by 0.72."
)
NOTE = (
    "This is a recording of one real build and run on an H200. Nothing ran on this machine, and another build may "
    "differ. The model and the photographs are not included, so the boxes are drawn on grey."
)


def open_recorded(home: Home) -> Comparison:
    """Return the recording as a comparison of this home. It is stored only the first time."""
    # Importing loads the judge and SciPy, which would delay the first page.
    from core.exports.importing import import_bundle

    for comparison_id in storage.recent(home, search=NAME):
        if NOTE in (stored := storage.load(home, comparison_id)).notes:
            return stored
    comparison = import_bundle(home, BUNDLE).replace(name=NAME, notes=(NOTE,))
    with home.database.writing() as connection:
        storage.write_header(connection, comparison)
    return comparison
