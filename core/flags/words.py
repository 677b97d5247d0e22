"""Splits pasted text into commands and trtexec's arguments, undoing what shells, logs and forums did to it."""

import re

from core.errors import Refused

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
PROGRAM = re.compile(r"!?(?:[^-].*[/\\]|[/\\])?(?:trtexec|tensorrt_rtx)(?:\.exe)?")
COMMAND_START = re.compile(r"(?<![^\s/\\])(?:trtexec|tensorrt_rtx)(?:\.exe)?\s+-")
LOOP_END = "done"
LINE_END = re.compile(r"(?<![\\\s])\s*\n")


def split_flag_sets(text: str) -> list[str]:
    """Split at line ends that no backslash continues. A --loadEngine command stays with the build before it."""
    sets: list[str] = []
    for line in map(str.strip, LINE_END.split(text)):
        if line in ("", LOOP_END) or (line.startswith("#") and not COMMAND_START.search(line)):
            continue
        if sets and "loadEngine" in line and "saveEngine" in sets[-1] and "loadEngine" not in sets[-1]:
            sets[-1] += f"\n{line.removeprefix('#')}"
        else:
            sets.append(line)
    return sets


def split_words(text: str) -> list[str]:
    """Split as a shell would, without comments and redirections. Backslashes stay, for Windows paths."""
    if len(text) > MAX_TEXT_CHARS:
        raise Refused(f"The flags are {len(text):,} characters long; the limit is {MAX_TEXT_CHARS:,}.")
    text = CONTINUATION.sub(" ", FRAME.sub(" ", text.translate(TYPOGRAPHY)))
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
            if variable := VARIABLE.search(expanded):
                raise Refused(f"The flags hold the shell variable {variable[0]}. Put its value in, or take it out.")
            words.append(QUOTED.sub(lambda quoted: quoted[1] or quoted[2] or "", word))
    return [word for word in words if word]


def split_command(text: str) -> tuple[list[str], list[str]]:
    """Return the words before the program's name, such as variables or `docker run`, and the arguments."""
    words = split_words(text)
    if sum(word.startswith("--onnx") for word in words) > 1 and sum(map(bool, map(PROGRAM.fullmatch, words))) > 1:
        raise Refused("The text holds several build commands, and a flag set is one build. Add them one at a time.")
    if words[-1:] == [LOOP_END] and any(map(PROGRAM.fullmatch, words)):
        words.pop()
    start = next((index for index, word in enumerate(words) if PROGRAM.fullmatch(word)), 0)
    if start and words[0].startswith("-"):
        start = 0
    return words[:start], [word for word in words[start:] if not PROGRAM.fullmatch(word)]
