"""What a log from another machine says about each command in it: what ran, on which GPU, and how it ended."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from typing import Literal

from core.errors import Refused
from core.logs.index import MAX_LOG_BYTES, index_of
from core.logs.reading import command_in, explain_log, version_in
from runners.job import Product
from runners.launch import Exit
from runners.outcome import Observed, Outcome, Stage

MAX_COMMANDS = 5000
Ending = Literal["passed", "failed", "crashed", "cut short"]

_START = re.compile(rb"&&&& RUNNING ")
_ARGUMENT = re.compile(r"(?<!\S)--(\w+)(?:=(.*?))?(?=\s+--|\s*$)")
_BUILT = re.compile(
    rb"Engine built in|Engine generation completed|Finished engine building|Loaded engine size"
    rb"|erialized? (?:cuda|trt) engine (?:to|from).*(?<!failed)$",
    re.MULTILINE,
)
_PARSER_FAILED = (b"Failed to parse onnx", b"Parsing model failed", b"While parsing node", b"Could not parse ONNX")
_SIGNALS = {
    b"segmentation fault": "SIGSEGV",
    b"bus error": "SIGBUS",
    b"illegal instruction": "SIGILL",
    b"floating point exception": "SIGFPE",
    b"terminate called": "SIGABRT",
    b"(core dumped)": "SIGABRT",
}
_SHELL_REPORT = re.compile(rb"^(?:[^\[\n]{0,100}\d |\[\d+\] +\d+ )?(killed|aborted)(?: {2}.*)?\r?$", re.MULTILINE)
_TAIL_BYTES = 64 << 10


@dataclass(frozen=True)
class LoggedCommand:
    log: Path
    """A file that holds only this command's lines."""
    source: Path
    """The file that they came from."""
    arguments: dict[str, str | None] | None
    """trtexec's flags by name; None where the log does not show them."""
    product: Product
    ending: Ending | None
    """None where the log does not say."""
    has_last_line: bool
    """Whether trtexec itself wrote PASSED or FAILED. Otherwise the ending is read from the messages."""
    outcome: Outcome
    precisions: tuple[str, ...]
    """Those that trtexec says it allowed the builder, in lower case."""

    def file_name(self, flag: str) -> str | None:
        """Return the name, without its folder, of the file that a flag names."""
        value = (self.arguments or {}).get(flag)
        return PureWindowsPath(value.strip("\"'")).name if value else None

    @property
    def only_loads(self) -> bool:
        """Whether it ran an engine that an earlier command had built."""
        return self.file_name("loadEngine") is not None


def arguments_in(command: str) -> dict[str, str | None]:
    """Split a logged command. It has no quotes, so a value ends only where the next flag starts."""
    return {found[1]: found[2] for found in _ARGUMENT.finditer(command)}


def read_commands(log: Path, scratch: Path) -> list[LoggedCommand]:
    """Read a log, which may hold a whole shell session. Its parts are written into a new folder `scratch`."""
    if not log.is_file():
        raise Refused(f"There is no log file {log}.")
    if log.stat().st_size > MAX_LOG_BYTES:
        raise Refused(f"The log {log.name} is larger than the limit of {MAX_LOG_BYTES >> 20} MB.")
    data = index_of(log).read()
    starts = [found.start() for found in _START.finditer(data)]
    if len(starts) > MAX_COMMANDS:
        raise Refused(f"The log {log.name} holds {len(starts):,} commands, past the limit of {MAX_COMMANDS:,}.")
    if len(starts) < 2:
        return [_read(data, log, log)]
    scratch.mkdir(parents=True)
    commands = []
    for start, end in pairwise([0, *starts[1:], len(data)]):
        (part := scratch / f"{start}.log").write_bytes(data[start:end])
        commands.append(_read(data[start:end], part, log))
    return commands


def _read(data: bytes, log: Path, source: Path) -> LoggedCommand:
    def text(pattern: bytes) -> str | None:
        found = re.search(pattern, data)
        return found[1].decode(errors="replace").strip() if found else None

    def number(pattern: bytes) -> float | None:
        return float(found) if (found := text(pattern.replace(b"#", rb"(\d{1,9}(?:\.\d+)?)"))) else None

    product, version = version_in(log) or ("tensorrt", None)
    command, signal = command_in(log), _signal(data)
    arguments = arguments_in(command) if command else None
    ending = _ending(data, log, signal)
    median_ms = number(rb"GPU Compute Time: min = .{0,100}?median = # ms")
    engine_mib = number(rb"(?:Created engine with size|Loaded engine size): # MiB")
    outcome = Outcome(
        stage=None,
        observed=Observed(
            version=version,
            gpu=text(rb"Selected Device: ([^\r\n\x1b]{1,80})"),
            compute_capability=text(rb"Compute Capability: (\d{1,2}\.\d)"),
        ),
        build_s=number(rb"Engine built in # s"),
        engine_bytes=round(engine_mib * 2**20) if engine_mib else None,
        latencies_ms=(median_ms,) if median_ms else (),
    )
    if ending not in ("passed", None):
        exit = Exit(cause="exited", code=1) if ending == "failed" else Exit(cause="signal", signal=signal)
        outcome = outcome.replace(stage=_stage(data, "loadEngine" in (arguments or ())), exit=exit)
    precisions = tuple(re.findall(r"\w+", (text(rb"\] Precision: (FP32[\w+]{0,40})") or "").lower()))
    has_last_line = b"&&&& FAILED" in data or b"&&&& PASSED" in data
    return LoggedCommand(log, source, arguments, product, ending, has_last_line, outcome, precisions)


def _signal(data: bytes) -> str | None:
    """The shell reports a signal after the program's last line."""
    tail = data[-_TAIL_BYTES:].lower()
    if named := next((signal for words, signal in _SIGNALS.items() if words in tail), None):
        return named
    found = _SHELL_REPORT.search(tail)
    return {b"killed": "SIGKILL", b"aborted": "SIGABRT"}[found[1]] if found else None


def _ending(data: bytes, log: Path, signal: str | None) -> Ending | None:
    if b"&&&& FAILED" in data:
        return "failed"
    if b"&&&& PASSED" in data:
        return "passed"
    if signal:
        return "crashed"
    started = _START.search(data)
    if not started and _BUILT.search(data):
        return "passed"
    if any(found.kind == "error" for found in explain_log(log)):
        return "failed"
    return "cut short" if started else None


def _stage(data: bytes, only_loads: bool) -> Stage:
    if b"Starting inference" in data:
        return "run"
    if only_loads or b"Engine deserialized" in data or b"Created engine with size" in data:
        return "load"
    still_parsing = b"Start parsing network" in data and not re.search(rb"Finish(ed)? parsing network", data)
    return "parse" if still_parsing or any(words in data for words in _PARSER_FAILED) else "build"
