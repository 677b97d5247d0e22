"""What a user may choose or add for the issue text."""

from runners.records import StrictRecord

FILLABLE = {
    "version": "TensorRT version",
    "gpu": "GPU",
    "driver": "Driver version",
    "cuda": "CUDA version",
    "cudnn": "cuDNN version",
    "os": "Operating system",
    "python": "Python version",
    "container": "Bare metal or container",
}


class IssueChoices(StrictRecord):
    """The names are those of the HTTP API. A field of the environment that is given replaces what was recorded."""

    cell: int | None = None
    """The cell that the export is about. The default is the worst fault."""
    version: str = ""
    gpu: str = ""
    driver: str = ""
    cuda: str = ""
    cudnn: str = ""
    os: str = ""
    python: str = ""
    container: str = ""
