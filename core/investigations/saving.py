"""Writes an investigation's model where the user wants it."""

import shutil
import zipfile
from pathlib import Path

from core.errors import Refused
from core.home import Home
from core.investigations.records import Finding
from core.store.files import hash_file


def save_model(home: Home, finding: Finding, out: Path) -> list[Path]:
    """Write the model, with its weight files and any inputs of its own beside it. Return what was written."""
    if finding.model is None:
        return []
    weights = {out.parent / location: sha for location, sha in finding.model.external.items()}
    for path, sha in weights.items():
        if path.exists() and hash_file(path) != sha:
            raise Refused(f"The model's weights need the name {path}, which another file has. Choose another folder.")
    written = [
        shutil.copyfile(home.files.path(sha), path) for path, sha in ({out: finding.model.file} | weights).items()
    ]
    if finding.model_inputs:
        written.append(out.with_suffix(".inputs.npz"))
        with zipfile.ZipFile(written[-1], "w") as archive:
            for name, sha in finding.model_inputs.items():
                archive.write(home.files.path(sha), f"{name}.npy")
    return written
