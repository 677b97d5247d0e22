"""The bundle: a zip with everything that it takes to see the fault somewhere else."""

import hashlib
import json
import time
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np

from core.errors import Refused
from core.exports.commands import input_files, install_command, reproduce_command, trtexec_script
from core.exports.contents import BatchSamples, Contents
from core.exports.issue import issue_text
from core.exports.manifest import CHECKSUMS, FORMAT, MANIFEST, VERSION, Manifest
from core.exports.markdown import block, prose
from core.exports.report import report_html
from core.exports.reproducer_plan import REPRODUCER, reproducer_imports, reproducer_plan
from core.exports.table import csv_text
from core.inputs.archives import MAX_MEMBERS
from core.inputs.arrays import Array, exact_dtype
from core.inputs.polygraphy import write_polygraphy_inputs, write_polygraphy_outputs
from core.wording import size_text
from runners.execute import WORKER
from runners.worker import encode

HERE = Path(__file__).parent
BLOCK_BYTES = 1 << 20
MAX_DEFLATED_BYTES = 1 << 20
"""Larger weights and tensors are stored as they are: they hardly shrink, and deflating 2 GB takes a minute."""
MAX_POLYGRAPHY_BYTES = 16 << 20
"""Of tensors, inputs and outputs together. Polygraphy's JSON is made and read in memory, at several times that."""
PACKED_TYPES = {"int4": "INT4", "float4_e2m1fn": "FP4"}


class Packer:
    """Streams members into a zip, and keeps their checksums."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.checksums: dict[str, str] = {}

    def add(self, name: str, blocks: Iterable[bytes], *, deflate: bool = True) -> None:
        if len(self.checksums) >= MAX_MEMBERS:
            raise Refused(f"The bundle would hold over {MAX_MEMBERS:,} files. Compare fewer pictures or cells.")
        member, digest = zipfile.ZipInfo(name, time.gmtime()[:6]), hashlib.sha256()
        member.compress_type = zipfile.ZIP_DEFLATED if deflate else zipfile.ZIP_STORED
        member.external_attr = 0o100644 << 16
        with self.archive.open(member, "w", force_zip64=not deflate) as file:
            for data in blocks:
                digest.update(data)
                file.write(data)
        self.checksums[name] = digest.hexdigest()

    def add_text(self, name: str, text: str) -> None:
        self.add(name, [text.encode(errors="replace")])

    def add_file(self, name: str, path: Path) -> None:
        deflate = name.endswith((".log", ".json")) or path.stat().st_size <= MAX_DEFLATED_BYTES
        with path.open("rb") as file:
            self.add(name, iter(lambda: file.read(BLOCK_BYTES), b""), deflate=deflate)


def write_bundle(contents: Contents, path: Path) -> None:
    comparison, made_by = contents.comparison, f"trtdiff {version('trtdiff')}"
    manifest = Manifest(format=FORMAT, version=VERSION, made_by=made_by, comparison=comparison)
    with path.open("wb") as file, zipfile.ZipFile(file, "w") as archive:
        packer = Packer(archive)
        packer.add_text("README.md", _readme(contents))
        packer.add_text("issue.md", issue_text(contents))
        packer.add_text("report.html", report_html(contents))
        packer.add_text("results.csv", csv_text(contents.judged))
        packer.add_text("trtexec.sh", trtexec_script(contents))
        add_reproducer(contents, packer)
        if contents.with_inputs:
            _add_raw_inputs(contents, packer)
        _add_polygraphy(contents, packer)
        packer.add_text(MANIFEST, manifest.model_dump_json(indent=1))
        packer.add_text(CHECKSUMS, "".join(f"{sha}  {name}\n" for name, sha in packer.checksums.items()))


def add_reproducer(contents: Contents, packer: Packer) -> None:
    """Write reproduce.py, the code that it runs, and the stored files."""
    packer.add_file("reproduce.py", REPRODUCER)
    packer.add_text("reproduce.json", json.dumps(reproducer_plan(contents), indent=1))
    packer.add_file("worker.py", WORKER)
    for name, source in reproducer_imports().items():
        packer.add_file(f"judge/{name}", source)
    for name, sha in contents.files.items():
        with contents.home.files.borrowed(sha) as path:
            packer.add_file(name, path)


def _readme(contents: Contents) -> str:
    install = install_command(contents, contents.worst) if contents.worst else None
    left_out = {
        "the model" if contents.comparison.model else "the script": not contents.with_model,
        "the input tensors": contents.comparison.model and not contents.with_inputs,
        "the pictures": contents.comparison.inputs.pictures and not contents.with_pictures,
    }
    names = ", ".join(name for name, absent in left_out.items() if absent)
    template = (HERE / "templates" / "README.md").read_text("utf-8")
    return template.format(
        finding=prose(contents.judged.summary),
        commands=block("\n".join(filter(None, [install, reproduce_command(contents)])), "sh"),
        left_out=f"Left out of this bundle: {names}. " * bool(names) + "A folder is missing if it would be empty.",
        limit=size_text(MAX_POLYGRAPHY_BYTES),
    )


def _raw_bytes(arrays: Sequence[Array], dtype: str) -> Iterator[bytes]:
    """Yield what --loadInputs reads: no header, in the engine's type. TensorRT turns a float64 input into float32."""
    if dtype in PACKED_TYPES:
        yield encode(np.concatenate([array.reshape(-1) for array in arrays]), PACKED_TYPES[dtype]).tobytes()
        return
    target = exact_dtype("float32" if dtype == "float64" else dtype)
    for array in arrays:
        flat = array.reshape(-1)
        for start in range(0, flat.size, BLOCK_BYTES):
            yield flat[start : start + BLOCK_BYTES].astype(target).tobytes()


def _add_raw_inputs(contents: Contents, packer: Packer) -> None:
    """Write each sample by itself, and each stacked batch that a command reads."""
    comparison = contents.comparison
    samples = comparison.inputs.samples
    types = {info.name: info.dtype for info in comparison.model.info.inputs} if comparison.model else {}
    wanted: list[tuple[str, BatchSamples]] = [
        (name, (at,)) for at, sample in enumerate(samples) for name in sample.tensors
    ]
    wanted += [(name, batch) for cell in comparison.matrix for name, (_, batch) in input_files(contents, cell).items()]
    for name, batch in dict.fromkeys(wanted):
        arrays = [contents.home.files.array(samples[sample].tensors[name]) for sample in batch]
        small = sum(array.nbytes for array in arrays) <= MAX_DEFLATED_BYTES
        packer.add(contents.input_path(batch, name, "bin"), _raw_bytes(arrays, types[name]), deflate=small)


def _add_polygraphy(contents: Contents, packer: Packer) -> None:
    """Write the reference's first inferences, as many as fit the limit."""
    files, comparison = contents.home.files, contents.comparison
    reference = comparison.reference
    if not (reference and reference.effective and contents.with_inputs):
        return
    inputs, outputs, size = [], [], 0
    for batch in reference.batches:
        samples = [comparison.inputs.samples[sample].tensors for sample in batch.samples]
        parts = {
            name: [files.array(s[name]) for s in (samples if name in reference.effective.batched else samples[:1])]
            for name in samples[0]
        }
        results = {name: files.array(sha) for name, sha in batch.outputs.items()}
        size += sum(array.nbytes for arrays in [*parts.values(), list(results.values())] for array in arrays)
        if size > MAX_POLYGRAPHY_BYTES:
            break
        inputs.append({name: np.concatenate(part) if part[1:] else part[0] for name, part in parts.items()})
        outputs.append(results)
    if inputs:
        with contents.home.scratch() as scratch:
            write_polygraphy_inputs(scratch / "inputs.json", inputs)
            write_polygraphy_outputs(scratch / "outputs.json", outputs, "reference")
            for name in "inputs.json", "outputs.json":
                packer.add_file(f"polygraphy/{name}", scratch / name)
