"""The manual's links lead somewhere, and its commands exist."""

import re

import pytest
import typer.main

from app.cli.main import app
from tests.paths import ROOT
from tests.rigs.manual import BLOCK, PAGES, all_commands

MADE_BY_THE_READER = "deploy/certificates/"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_files_exist(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    for path in re.findall(r"`((?:app|core|runners|tests|scripts|deploy)/[\w./-]+)`", page.read_text()):
        assert path == MADE_BY_THE_READER or (ROOT / path).exists(), path


def test_every_command_in_the_manual_is_well_formed():
    commands = all_commands(*PAGES)
    assert len(commands) > 50
    for words in commands:
        command, rest = typer.main.get_command(app), ["serve", *words] if words[0].startswith("-") else words
        while rest and rest[0] in getattr(command, "commands", {}):
            command, rest = command.commands[rest[0]], rest[1:]
        assert command.name, words
        command.make_context(command.name, list(rest))
