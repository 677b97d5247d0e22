"""Splits pasted text into commands and trtexec's arguments, undoing what shells, logs and forums did to it."""

import re
import shlex

from core.errors import Refused
from core.flags.table import DROPPED

MAX_TEXT_CHARS = 64_000

TYPOGRAPHY = str.maketrans(
    dict.fromkeys("‐‑‒–—−", "-")
    | dict.fromkeys("“”„", '"')
    | dict.fromkeys("‘’", "'")
    | dict.fromkeys("`\u200b\ufeff", " ")
)
FRAME = re.compile(r"&&&& (?:RUNNING|PASSED|FAILED)[^#\n]{0,200}#?")
CONTINUATION = re.compile(r"[\\^][ \t]*(?:\r?\n|$)|(?<!\S)[\\^](?=\s|--|$)")
TOKEN = re.compile(
    r"""
      (?P<skipped> \s+ | (?P<comment>[\#|][^\n]*) | ; | [\d&]?>>?(?:&\d|[ \t]*[^\s-]\S*)? | &&? | \$(?!\S) )
    | (?P<word> (?: '[^']*' | "[^"]*" | [^\s'"|;] )+ )
    | (?P<unclosed> ['"] )
    """,
    re.VERBOSE,
)
QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
VARIABLE = re.compile(r"\$(?:\{[^}]{0,80}\}?|\([^)]{0,80}\)?|\w{1,80}|[@*])")
PROGRAM = re.compile(r"!?(?:[^-].*[/\\>#$]|[/\\])?(?:trtexec|tensorrt_rtx)(?:\.exe)?")
COMMAND_START = re.compile(r"(?<![^\s/\\>])(?:trtexec|tensorrt_rtx)(?:\.exe)?\s+-")
LOOP_END = "done"
LINE_END = re.compile(r"(?<![\\^\s])\s*\n")
PROMPT = re.compile(
    r"""^[ \t]*(?:\([\w.-]+\)\ )?
    (?: [\w.-]+@[\w.-]+:[^\s\#$]*\ ?[\#$](?!\S)           # root@box:/work#
      | \[[\w.-]+@[^\]\n]+\][\#$]                         # [root@box work]#
      | (?:PS\ )?[A-Za-z]:\\(?:(?!\ -)[^>\n])*(?<!\ )>    # C:\work>
    )""",
    re.VERBOSE | re.MULTILINE,
)
COMMENTED_FLAG = re.compile(r"^[ \t]*#[ \t]*--\S*(?:[ \t]+\\)?[ \t]*\r?\n", re.MULTILINE)
LOG_STAMP = re.compile(r"\[\d\d/\d\d/\d{4}-\d\d:\d\d:\d\d\]")
PYTHON_LIST = re.compile(r"""\[\s*+(?:(?:'[^'\n]{0,999}+'|"[^"\n]{0,999}+")\s*+,?\s*+){1,200}+\]""")
FLAG = re.compile(r"(?<!\S)--\S+")


def _without_surroundings(text: str) -> str:
    """Take away prompts, the lines of a log, and flags that are commented out. Spell a Python list as a command."""
    if stamp := LOG_STAMP.search(text):
        lines = (line[max(line.rfind("&&&& "), 0) :] for line in LINE_END.split(text[stamp.start() :]))
        commands = [line for line in lines if COMMAND_START.search(line) and not LOG_STAMP.match(line)]
        text = "\n".join([text[: stamp.start()], *commands])
    for found in PYTHON_LIST.finditer(text):
        items = [single or double for single, double in QUOTED.findall(found[0])]
        if PROGRAM.fullmatch(items[0]) or items[0].startswith("--"):
            lines_before, _, _ = text[: found.start()].rpartition("\n")
            _, _, lines_after = text[found.end() :].partition("\n")
            text = "\n".join([lines_before, shlex.join(items), lines_after])
            break
    return COMMENTED_FLAG.sub("", PROMPT.sub("", text))


def _flags_in(line: str) -> list[str]:
    return FLAG.findall(re.sub("['\"]", "", line))


def split_flag_sets(text: str) -> list[str]:
    """Split at line ends that no backslash continues. A --loadEngine command stays with the build before it."""
    if len(text) > MAX_TEXT_CHARS or (LOG_STAMP.search(text) and not COMMAND_START.search(text)):
        return [text]  # Reading it says what is wrong.
    sets: list[str] = []
    last_flags = None
    for line in map(str.strip, LINE_END.split(_without_surroundings(text))):
        is_echo = FRAME.match(line) and _flags_in(line) == last_flags
        if is_echo or line in ("", LOOP_END) or (line.startswith("#") and not COMMAND_START.search(line)):
            continue
        last_flags = _flags_in(line)
        if sets and "loadEngine" in line and "saveEngine" in sets[-1] and "loadEngine" not in sets[-1]:
            sets[-1] += f"\n{line.removeprefix('#')}"
        else:
            sets.append(line)
    return sets


def split_words(text: str) -> list[str]:
    """Split as a shell would, without comments and redirections. Backslashes stay, for Windows paths."""
    if len(text) > MAX_TEXT_CHARS:
        raise Refused(f"The flags are {len(text):,} characters long; the limit is {MAX_TEXT_CHARS:,}.")
    if LOG_STAMP.search(text) and not COMMAND_START.search(text):
        raise Refused("The text is a log without its command. Paste the line that starts with &&&& RUNNING.")
    text = CONTINUATION.sub(" ", FRAME.sub(" ", _without_surroundings(text.translate(TYPOGRAPHY))))
    text, at = text.replace("\\*", "*").strip(), 0
    words: list[str] = []
    while token := TOKEN.search(text, at):
        at = token.end()
        # A one-line field loses line ends, and root's prompt is a #, so the last comment or pipe may hide a command.
        hides = token["comment"] and at == len(text) and not (words and "\n" in text)
        if hides and (command := COMMAND_START.search(text, token.start())):
            at = command.start()
        if token["unclosed"]:
            raise Refused(f"A {token['unclosed']} in the flags is never closed. Add the closing quote.")
        if word := token["word"]:
            expanded = QUOTED.sub(lambda quoted: quoted[2] or "", word)
            name, equals, _ = word.partition("=")
            is_unused = (equals and name.removeprefix("--") in DROPPED) or PROGRAM.fullmatch(word.strip('"'))
            if not is_unused and (variable := VARIABLE.search(expanded)):
                raise Refused(f"The flags hold the shell variable {variable[0]}. Put its value in, or take it out.")
            words.append(QUOTED.sub(lambda quoted: quoted[1] or quoted[2] or "", word))
    return [word for word in words if word]


def split_commands(text: str) -> tuple[list[str], list[list[str]]]:
    """Return the words before the program's name, such as variables or `docker run`, and each command's arguments."""
    words = split_words(text)
    if words[-1:] == [LOOP_END] and any(map(PROGRAM.fullmatch, words)):
        words.pop()
    parts: list[list[str]] = [[]]
    for word in words:
        if PROGRAM.fullmatch(word):
            parts.append([])
        else:
            parts[-1].append(word)
    if len(parts) == 1 or words[0].startswith("-"):
        return [], parts
    return parts[0], parts[1:]
