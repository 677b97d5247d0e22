"""Finds the real cause among a failure's messages, and explains it."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from core.logs.lines import strip_prefix
from core.wording import shortened
from runners.records import Record

Blame = Literal["setup", "model", "flags", "tensorrt"]

MAX_MESSAGE_CHARS = 4000
MAX_SUMMARY_CHARS = 160

# Without a GPU, TensorRT-RTX adds this to errors that have nothing to do with CUDA.
TRAILING_CUDA = re.compile(r"(\[checkMacros\S*\] )?Error Code 1: Cuda Runtime \(In catchCudaError.*")
NOISE = re.compile(
    r"""
      ^Error\[\d+\]:[ ] | \bERROR:[ ]
    | \ ?\bIn\ \S+\ at\ /\S+?:\d+(\ \(cudaError\ 35:[^)]*\))?
    | \[[\w.]{1,80}\.(cpp|h|cu)::?[^\]]{0,120}\]\s*
    | \b\w{1,80}\.(cpp|h|cu):\d+:?\s*
    | \ ?\(See\ https?://[^)]*\)
    """,
    re.VERBOSE,
)
ERROR_CODE = re.compile(r"^(?:[\w:]+: )?Error Code:? \d+: (?:[\w ]+ \((.+)\)$)?")
# TensorRT writes "Internal Error" after most codes, also for a user's mistake. Only 2 is kINTERNAL_ERROR.
INTERNAL_ERROR = re.compile(r"Error Code:? 2: Internal Error")
NODES = [
    re.compile(r"with name: (.+?) and operator:"),
    re.compile(r"Invalid Node - (\S+)"),
    re.compile(r"--- Begin node ---.*?(?:Node name: (\S+)|(?<!\{) name: \"([^\"]+)\")"),
    re.compile(r'^(?:input|output): ".*? name: "([^"]+)" op_type'),
    re.compile(r"\{ForeignNode\[(.+?)\]\}"),
    re.compile(r"Failing node: (\S+)"),
    re.compile(r"failed\. (\S+) has no runners"),
    re.compile(r"implementation for node (.+?)\.?\s*(?:\)|$)"),
]
# The builder starts a complaint about one layer with its name. The parser's messages, above, are more exact.
LAYERS = [
    re.compile(r"\bI\w+Layer (\S+): "),
    re.compile(r"Error Code:? 4: [\w ]+ \(([^\s()]+?)(?:_OutputLayer(?:_\d+)?)?: (?!network input|for dimension)"),
]
# The parser quotes the condition that failed, and then a sentence for people.
CONDITION = re.compile(r'^(?:Assertion failed: )?\((.+)\) && "(.+?)\.?"$')
SHAPE_ERRORS = ("broadcast", "reshape-volume", "profile-inconsistent")
ABOUT_SHAPES = re.compile(r"(?i)dimension|shape|volume|negative|padded")
UNNAMED_NODE = re.compile(r'While parsing node number \d+ \[(\w+) -> "([^"]+)"\]')
OPERATOR = re.compile(r"and operator: (\w+)|While parsing node number \d+ \[(\w+) ->")
NAMES = re.compile(r"""\{ForeignNode\[.*?\]\}|\(Unnamed Layer\* \d+\)( \[[\w ]+\])?|"[^"]*"|'[^']*'|\S*/\S*""")
NUMBERS = re.compile(r"\b0x[0-9a-fA-F]+|-?\d+(?:\.\d+)?(?:[,x] ?-?\d+)*")


class Signature(Record):
    id: str
    pattern: re.Pattern[str]
    summary: str
    next_step: str
    in_script: str | None = None
    """The next step for a script, where the usual one names a flag or needs a model."""
    blames: Blame
    kind: Literal["error", "warning"] = "error"
    broad: bool = False
    """Many faults share it, so the fingerprint also covers the message."""


class Explanation(Record):
    signature: str | None
    """The signature's id; None for a message that trtdiff does not know."""
    summary: str
    node: str | None = None
    """An ONNX node, a layer, or a fused region as first...last."""
    operator: str | None = None
    next_step: str
    message: str
    blames: Blame | None
    """None where nothing shows whose fault it is."""
    fingerprint: str
    """Equal for the same failure in another release or in a reduced model."""
    kind: Literal["error", "warning"] = "error"
    line: int | None = None
    """The message's line number, if it came from a log file."""


@cache
def _catalog() -> tuple[list[Signature], re.Pattern[str]]:
    data = tomllib.loads(Path(__file__).with_name("signatures.toml").read_text(encoding="utf-8"))
    return [Signature(**entry) for entry in data["signature"]], re.compile("|".join(data["after_effects"]))


def signatures() -> list[Signature]:
    return _catalog()[0]


@dataclass(frozen=True)
class Message:
    """One logged message and the signature that it matches."""

    text: str
    signature: Signature | None
    after_effect: bool
    line: int | None
    details: dict[str, str]
    """What the named groups of the signature's pattern matched."""

    @classmethod
    def read(cls, raw: str, line: int | None = None) -> "Message":
        """The text loses the log's prefix and TensorRT's source locations, and keeps its line breaks."""
        body = TRAILING_CUDA.sub("", strip_prefix(raw[:MAX_MESSAGE_CHARS]))
        text = re.sub(r"[ \t]+", " ", NOISE.sub("", body).strip()).replace(" ()", "").replace(" )", ")")
        flat = " ".join(body.split())
        known, after_effects = _catalog()
        after_effect = not text or bool(after_effects.search(text))
        signature = None if after_effect else next((entry for entry in known if entry.pattern.search(flat)), None)
        found = signature.pattern.search(flat) if signature else None
        return cls(text, signature, after_effect, line, found.groupdict() if found else {})

    @property
    def id(self) -> str | None:
        return self.signature.id if self.signature else None

    @property
    def is_harmless(self) -> bool:
        """A build can log this and still succeed."""
        return "Skipping tactic" in self.text or bool(self.signature and self.signature.kind == "warning")


def _first_match(patterns: Iterable[re.Pattern[str]], texts: Iterable[str]) -> str | None:
    matches = (found for text in texts for pattern in patterns if (found := pattern.search(" ".join(text.split()))))
    return next((group for found in matches for group in found.groups() if group), None)


def node_in(texts: list[str]) -> str | None:
    """Return the first node, layer or fused region that these messages name. An unnamed node is OPERATOR_OUTPUT."""
    unnamed = ("_".join(found.groups()) for text in texts if (found := UNNAMED_NODE.search(text)))
    return _first_match(NODES, texts) or next(unnamed, None) or _first_match(LAYERS, texts[:2])


def _main_line(text: str) -> str:
    """Return the first line that says something, without the error code around it."""
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("In function ")] or [text]
    if text.startswith("Traceback"):
        return next((line for line in lines[1:] if not line.startswith(" ")), lines[0])
    informative = [line for line in lines if "Invalid Node - " not in line] or lines
    return ERROR_CODE.sub(lambda code: code[1] or "", re.sub(r"^\[\d+\] ", "", informative[0])).strip() or text


def _fingerprint(cause: Message, node: str | None, operator: str | None) -> str:
    parts = [cause.id or "unknown", operator]
    if cause.signature is None or cause.signature.broad:
        text = _main_line(cause.text)
        if node:
            text = re.sub(rf"(?<!\w){re.escape(node)}(?!\w)", "<name>", text)
        parts.append(NUMBERS.sub("#", NAMES.sub("<name>", text))[:300])
    return ": ".join(filter(None, parts))


def describe(cause: Message, context: Iterable[Message] = ()) -> Explanation:
    """Explain one message. The node is often named only by the messages around it."""
    nearby = [message.text for message in (cause, *context)]
    node, signature, main_line = node_in(nearby), cause.signature, _main_line(cause.text)
    start = shortened(CONDITION.sub(r"\2: it needs \1.", main_line), MAX_SUMMARY_CHARS)
    operator = _first_match([OPERATOR], nearby)
    # A broad signature covers many causes, so its message says more than its summary.
    said = [signature.summary.format_map(cause.details)] if signature else []
    return Explanation(
        signature=cause.id,
        summary=said[0] if signature and not signature.broad else " ".join([*said, start]),
        node=node,
        operator=operator,
        next_step=signature.next_step if signature else "Read the log around this message, and compare releases.",
        message=cause.text,
        blames=signature.blames if signature else "tensorrt" if INTERNAL_ERROR.search(cause.text) else None,
        fingerprint=_fingerprint(cause, node, operator),
        kind="warning" if cause.is_harmless else "error",
        line=cause.line,
    )


def first_cause(messages: list[Message]) -> Explanation | None:
    """Explain the failure that these messages, in their logged order, report."""
    real = [message for message in messages if not message.after_effect]
    failure = next((message for message in real if not message.is_harmless), None)
    if failure is None:
        # Skipping a tactic for lack of memory never ends a build, so it is no reason to blame the set-up.
        hints = [message for message in real if not message.signature or message.signature.blames != "setup"]
        skips = [message for message in hints if "Skipping tactic" in message.text]
        rest = skips[-1:] + [message for message in messages if message.after_effect and message.text] + hints
        return describe(rest[0], messages) if rest else None
    cause = failure
    if failure.id == "no-implementation":
        # This only says that every tactic failed. The last one to be skipped says why.
        skips = [message for message in real[: real.index(failure)] if "tactic" in message.text]
        cause = next((skip for skip in reversed(skips) if skip.id not in (None, "tactic-skipped")), failure)
    elif failure.id in SHAPE_ERRORS or (failure.id in (None, "assertion") and ABOUT_SHAPES.search(failure.text)):
        # A graph made for pictures cannot run at the size of 1 that trtexec gives to every free axis.
        cause = next((message for message in real if message.id == "shapes-made-up"), failure)
    context = [failure, *(message for message in messages if not message.is_harmless)]
    return describe(cause, context).replace(kind="error")


def explain(messages: Iterable[str]) -> Explanation | None:
    """Explain a failure from its error messages, with or without their log prefixes; None if there are none."""
    return first_cause([Message.read(message) for message in messages])
