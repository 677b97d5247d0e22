"""Writes an investigation's model where the user wants it."""

import shutil
import zipfile
from pathlib import Path

import sqlalchemy as sa

from core.errors import Refused
from core.home import Home
from core.investigations.records import Finding
from core.store.files import hash_file
from core.store.tables import jobs


def would_destroy(home: Home, out: Path) -> bool:
    """Whether there is a file that has contents, and is not a model that an investigation has made."""
    if not (out.is_file() and out.stat().st_size):
        return False
    made = (jobs.c.kind == "investigation") & jobs.c.result.contains(hash_file(out))
    return not home.database.rows(sa.select(jobs.c.id).where(made).limit(1))


def save_model(home: Home, finding: Finding, out: Path) -> list[Path]:
    """Write the model, with its weight files and any inputs of its own beside it. Return what was written."""
    if finding.model is None:
        return []
    inputs = out.with_suffix(".inputs.npz")
    if finding.model_inputs and inputs.exists() and not out.exists():
        raise Refused(f"The model's inputs need the name {inputs}, which another file has. Choose another name.")
    weights = {out.parent / location: sha for location, sha in finding.model.external.items()}
    for path, sha in weights.items():
        if path.exists() and hash_file(path) != sha:
            raise Refused(f"The model's weights need the name {path}, which another file has. Choose another folder.")
    written = [
        shutil.copyfile(home.files.path(sha), path) for path, sha in ({out: finding.model.file} | weights).items()
    ]
    if finding.model_inputs:
        written.append(inputs)
        with zipfile.ZipFile(inputs, "w") as archive:
            for name, sha in finding.model_inputs.items():
                archive.write(home.files.path(sha), f"{name}.npy")
    return written
