"""Stands in for trtexec, which no wheel holds. As a program, it takes trtexec's flags and runs ONNX Runtime."""

import sys
from pathlib import Path


def trtexec_log(flags, *lines, version=100300, end="PASSED"):
    """A made-up log in trtexec's form."""
    frame = f"TensorRT.trtexec [TensorRT v{version}] # trtexec {flags}"
    lines = ["[I] Selected Device: Orin", *lines]
    body = [f"[01/02/2026-09:00:00] {line}" if line[:3] in ("[V]", "[I]", "[W]", "[E]") else line for line in lines]
    return "\n".join([f"&&&& RUNNING {frame}", *body, f"&&&& {end} {frame}\n" if end else ""])


def trtexec_export(outputs):
    entries = [
        f'{{ "name" : "{name}"\n  , "dimensions" : "{"x".join(map(str, array.shape))}"\n'
        f'  , "values" : [ {", ".join(f"{value:g}" for value in array.flat)} ]\n  }}'
        for name, array in outputs.items()
    ]
    return "[\n  " + "\n, ".join(entries) + "\n]\n"


def main(words):
    import numpy as np
    import onnxruntime

    flags = dict(word.removeprefix("--").partition("=")[::2] for word in words)
    model = flags.get("onnx") or Path(flags["loadEngine"]).read_text()
    if "saveEngine" in flags:
        Path(flags["saveEngine"]).write_text(model)
    shapes = dict(entry.split(":") for entry in flags["shapes"].split(","))
    files = dict(entry.split(":") for entry in flags["loadInputs"].split(","))
    feeds = {name: np.fromfile(files[name], "f4").reshape([*map(int, shapes[name].split("x"))]) for name in files}
    session = onnxruntime.InferenceSession(model)
    names = [output.name for output in session.get_outputs()]
    Path(flags["exportOutput"]).write_text(trtexec_export(dict(zip(names, session.run(names, feeds), strict=True))))
    print(trtexec_log(" ".join(words)))


if __name__ == "__main__":
    main(sys.argv[1:])
