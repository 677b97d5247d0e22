"""What the table records about one flag."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from core.flags.values import Reader
from runners.runner import Runner

Kind = Literal["switch", "number", "choice", "text"]
Group = Literal["Precision", "Shapes", "Tactics", "Memory", "Compatibility", "Plugins", "Job"]
Value = bool | str
"""True for a switch, else the canonical text."""
Options = dict[str, Value]
"""By flag name, without dashes."""


class NotApplicable(Exception):
    """This runner does not support this flag set, though another might. The message says why."""


@dataclass(frozen=True)
class Support:
    """The runners that support a flag."""

    since: tuple[int, ...] = (8, 5)
    """The first TensorRT release."""
    gone_in: int | None = None
    """The first TensorRT major without it."""
    rtx: bool = True
    ort: bool = False

    def covers(self, runner: Runner) -> bool:
        """A TensorRT of unknown release is assumed to support it. The worker reports what is missing."""
        if runner.product != "tensorrt":
            return self.rtx if runner.product == "rtx" else self.ort
        release = runner.release
        return not release or (release >= self.since and (self.gone_in is None or release[0] < self.gone_in))

    def __str__(self) -> str:
        last = f" to {8 if self.gone_in == 10 else self.gone_in - 1}.x" if self.gone_in else "+"
        products = [f"TensorRT {'.'.join(map(str, self.since))}{last}"]
        return ", ".join(products + ["TensorRT-RTX"] * self.rtx + ["ONNX Runtime"] * self.ort)


@dataclass(frozen=True)
class Flag:
    name: str
    """As trtexec spells it, without dashes."""
    group: Group
    label: str
    help: str
    kind: Kind = "switch"
    read: Reader = str
    sets: Callable[[str], dict[str, Any]] | None = None
    """Maps a value to fields of BuildSettings. None where the model or other flags also matter: see effective.py."""
    choices: tuple[str, ...] = ()
    bounds: tuple[int, int] | None = None
    example: str = ""
    defaults: tuple[str, ...] = ()
    """Values, or entries of a list, that change nothing."""
    defaults_in_8: tuple[str, ...] | None = None
    """The same for TensorRT 8, where they differ."""
    support: Support = Support()
    value_support: Mapping[str, Support] = field(default_factory=dict)
    """Values, entries of a list, or either half of a name:value entry, that fewer runners support than the flag."""
    instead: str = ""
    """A sentence for the TensorRT runners that do not support it."""
    ignored_on_rtx: bool = False
    """TensorRT-RTX takes it and does nothing."""
    aliases: tuple[str, ...] = ()
    repeats: bool = False
    """Giving it again in one command adds to it."""
    ours: bool = False
    """Only trtdiff has this flag; trtexec does not know it."""

    def argument(self, value: Value) -> str:
        """Write the flag as one element of argv."""
        return f"--{self.name}" if value is True else f"--{self.name}={value}"

    def text(self, value: Value) -> str:
        """Write the flag as typed in a shell."""
        return self.argument(value if value is True else shlex.quote(str(value)))
