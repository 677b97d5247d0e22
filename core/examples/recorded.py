"""A real silent fault, recorded on a GPU, so that a machine without one can show what trtdiff is for.

The zip is a bundle of the example detector at opset 20. `scripts/trim_bundle.py` has removed its reproducer.
"""

from pathlib import Path

from core.comparisons import storage
from core.home import Home
from core.records import Comparison

BUNDLE = Path(__file__).with_name("recorded.zip")
NAME = "Recorded run: a detector at opset 20"
TITLE = "See a real silent fault, recorded on a GPU"
STORY = (
    "TensorRT-RTX 1.5 built a small detector with default flags and reported no error, but its boxes have moved. "
    "TensorRT-RTX 1.6 gets them right."
)
NOTE = (
    "This is a recording of real builds and runs on an H100. Nothing ran on this machine. That GPU also had other "
    "work, so the timings are not typical."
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
