"""The manual: its links lead somewhere, its commands exist, and the first triage does what it says."""

import re
import shlex

import pytest
import typer.main

from app.cli.main import app
from tests.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```\n(?:\n> (.*?)\n)?", re.DOTALL | re.MULTILINE)


def commands_in(block):
    lines = (line.strip().removeprefix("$ ") for line in block.replace("\\\n", " ").splitlines())
    commands = [
        shlex.split(re.sub(r"\$\(.*?\)|\[-.*\]", "", line), comments=True)
        for line in lines
        if line.startswith("trtdiff ")
    ]
    return [words[1:] for words in commands]


def all_commands(*pages):
    return [words for page in pages for _, block, _ in BLOCK.findall(page.read_text()) for words in commands_in(block)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_files_exist(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    for path in re.findall(r"`((?:app|core|runners|tests|scripts|deploy)/[\w./-]+\.\w+)`", page.read_text()):
        assert (ROOT / path).exists(), path


def test_every_command_in_the_manual_is_well_formed():
    commands = all_commands(*PAGES)
    assert len(commands) > 50
    for words in commands:
        command, rest = typer.main.get_command(app), ["serve", *words] if words[0].startswith("-") else words
        while rest and rest[0] in getattr(command, "commands", {}):
            command, rest = command.commands[rest[0]], rest[1:]
        assert command.name, words
        command.make_context(command.name, list(rest))


def test_the_first_triage_and_the_export_and_share_commands_run_as_written(new_bench, tmp_path):
    bench, comparison_id = new_bench(DOCKER_HOST="unix:///nonexistent"), None
    for folder in "core", "tests":
        (tmp_path / folder).symlink_to(ROOT / folder)

    def run(words):
        done = bench.run(*(comparison_id if word == "ID" else word for word in words), cwd=tmp_path)
        judges = words[0] in ("compare", "show", "extend", "script", "import", "ranges")
        assert done.returncode in ((0, 1) if judges else (0,)), (words, done.stdout, done.stderr)
        if "-o" in words and (out := words[words.index("-o") + 1]) != "-":
            assert (tmp_path / out).stat().st_size
        return done.stdout

    for language, block, promise in BLOCK.findall((ROOT / "docs/triage.md").read_text()):
        for words in commands_in(block) if language == "sh" else ():
            printed = run(words)
            if words[0] in ("compare", "script"):
                comparison_id = re.search(r"Comparison (\w+)\.", printed)[1]
        assert promise in printed
    for words in all_commands(ROOT / "docs/exports.md", ROOT / "docs/sharing.md"):
        if words[0] != "serve":
            run(words)
