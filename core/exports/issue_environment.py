"""The environment in NVIDIA's templates. A field that nobody knows is left out."""

import re

from core.exports.contents import Contents
from core.exports.issue_choices import FILLABLE
from core.exports.markdown import bullets, prose
from core.records import Cell
from runners.outcome import Observed
from runners.runner import PRODUCT_NAMES

NO_GPU = "none was present"
LAUNCHERS = {
    "docker": "container, with the runtime's pip packages",
    "image": "container",
    "venv": "Python virtual environment, with the runtime's pip packages",
    "python": "Python environment",
    "ssh": "Python environment",
}
TENSORRT_FIELDS = {
    "version": "**TensorRT Version**",
    "gpu": "**NVIDIA GPU**",
    "driver": "**NVIDIA Driver Version**",
    "cuda": "**CUDA Version**",
    "cudnn": "**CUDNN Version**",
    "os": "Operating System",
    "python": "Python Version",
    "tensorflow": "Tensorflow Version",
    "pytorch": "PyTorch Version",
    "container": "Baremetal or Container",
}
RTX_FIELDS = {
    "version": "TensorRT-RTX version",
    "gpu": "GPU",
    "driver": "Driver",
    "os": "Operating system",
    "cuda": "CUDA version",
    "cudnn": "cuDNN version",
    "machine": "CPU architecture",
    "python": "Python",
    "container": "Installed as",
}


def seen(cell: Cell) -> Observed:
    return cell.result.outcome.observed if cell.result else Observed()


def release_name(cell: Cell, version: str | None = None) -> str:
    version = version or seen(cell).version or cell.runner.version
    return f"{PRODUCT_NAMES[cell.runner.product]} {version}" if version else cell.runner.label


def _recorded(cell: Cell, subject: Cell) -> dict[str, str]:
    found, same_product = seen(cell), cell.runner.product == subject.runner.product
    capability = f" (compute capability {found.compute_capability})" if found.compute_capability else ""
    cuda = [found.cuda and f"built for {found.cuda}", found.driver_cuda and f"the driver offers {found.driver_cuda}"]
    fields = {
        "version": found.version or cell.runner.version if same_product else release_name(cell),
        "gpu": found.gpu + capability if found.gpu else NO_GPU if cell.role == "cell" and found.version else None,
        "driver": found.driver,
        "cuda": ", ".join(filter(None, cuda)),
        "os": found.system,
        "machine": found.machine,
        "python": found.python,
        "container": LAUNCHERS.get((cell.result and cell.result.via) or ""),
    }
    return {name: value for name, value in fields.items() if value}


def not_recorded(subject: Cell) -> list[str]:
    """Return the fields that the user could fill in. Builds by trtdiff that had no GPU had no driver either."""
    known = _recorded(subject, subject)
    pointless = ("driver", "cudnn") if known.get("gpu") == NO_GPU else ()
    return [name for name in FILLABLE if name not in known and name not in pointless]


def environment(contents: Contents, subject: Cell) -> list[str]:
    """Give one value where the failing and the working side share it, and otherwise each with its side."""
    comparison, healthy, values = contents.comparison, contents.control, _recorded(subject, subject)
    if healthy:
        works = "works" if healthy.batches or comparison.script else "builds"
        for name, other in _recorded(healthy, subject).items():
            if values.get(name, other) != other:
                values[name] = f"{values[name]} (fails); {other} ({works})"
    producer = comparison.model.info.producer if comparison.model else ""
    for name, pattern in ("tensorflow", "tf2onnx|keras|tensorflow"), ("pytorch", "pytorch"):
        if re.match(pattern, producer):
            values[name] = f"{producer} (only exported the model)"
    values |= {name: value for name in FILLABLE if (value := getattr(contents.choices, name).strip())}

    labels = RTX_FIELDS if subject.runner.product == "rtx" else TENSORRT_FIELDS
    lines = [f"{label}: {prose(values[name])}" for name, label in labels.items() if name in values]
    if not lines:
        return ["The results were made on another machine, and its versions were not recorded."]
    return [bullets(lines)] if labels is RTX_FIELDS else lines
