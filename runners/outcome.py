"""What a job left behind, read from the worker's events and from how its process ended."""

import contextlib
import json
from pathlib import Path
from typing import Any, Literal

from runners.launch import Exit
from runners.records import Record

Stage = Literal["setup", "parse", "build", "load", "run"]
MAX_EVENT_BYTES = 64 << 20


class Observed(Record):
    """The runtime and machine as the worker found them."""

    version: str | None = None
    cuda: str | None = None
    """The CUDA release that the runtime was built for."""
    python: str | None = None
    system: str | None = None
    machine: str | None = None
    gpu: str | None = None
    compute_capability: str | None = None
    driver: str | None = None
    driver_cuda: str | None = None


class Configured(Record):
    """The builder's settings, read back just before the build."""

    builder_flags: tuple[str, ...] = ()
    optimization_level: int | None = None
    workspace_bytes: int | None = None
    build_route: str | None = None
    all_build_routes: str | None = None


class Outcome(Record):
    exit: Exit | None = None
    """None where no process was followed to its end."""
    stage: Stage | None = "setup"
    """Where the job stopped; None if it finished."""
    phase: str | None = None
    """The last phase that the builder reported."""
    errors: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    fault: str | None = None
    """What is wrong with the set-up or with the worker itself, where the runtime is not to blame."""
    unsupported: str | None = None
    """The setting that this release lacks."""
    observed: Observed = Observed()
    configured: Configured | None = None
    build_s: float | None = None
    engine_bytes: int | None = None
    output_names: tuple[tuple[str, ...], ...] = ()
    """For each batch that ran, in the order of its files."""
    latencies_ms: tuple[float, ...] = ()
    debug_names: tuple[str, ...] = ()
    """The engine's names for its debug tensors, in the order of their files."""

    @property
    def ok(self) -> bool:
        return self.stage is None


def read_outcome(result: Path, exit: Exit | None) -> Outcome:
    """Read the events in a result folder. A last line that a crash cut short is ignored."""
    lines: list[bytes] = []
    with contextlib.suppress(FileNotFoundError), (result / "events.jsonl").open("rb") as file:
        *lines, _unfinished = file.read(MAX_EVENT_BYTES).split(b"\n")
    facts: dict[str, Any] = {"errors": [], "warnings": [], "output_names": [], "debug_names": [], "observed": {}}
    for event in map(json.loads, lines):
        match event.pop("event"):
            case "stage":
                facts.update(stage=event["stage"], phase=None)
            case "progress":
                facts["phase"] = event["phase"]
            case "error":
                facts["errors"].append(event["message"])
            case "warning":
                facts["warnings"].append(event["message"])
            case "fault" | "unsupported" as kind:
                facts[kind] = event["message"]
            case "observed":
                facts["observed"].update(event)
            case "configured":
                facts["configured"] = event
            case "built":
                facts.update(event)
            case "outputs":
                facts["output_names"].append(event["names"])
            case "debug_tensor":
                facts["debug_names"].append(event["name"])
            case "latency":
                facts["latencies_ms"] = event["ms"]
            case "done":
                facts.update(stage=None, phase=None)
    return Outcome(exit=exit, **facts)
