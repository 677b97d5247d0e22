import io
import sys

import pytest

from app.cli import main
from app.cli.terminal import print_line


@pytest.mark.parametrize(("encoding", "shown"), [("ascii", "? caf?"), ("latin-1", "? café"), ("utf-8", "✓ café")])
def test_a_mark_that_the_terminal_lacks_does_not_stop_the_command(monkeypatch, encoding, shown):
    terminal = io.TextIOWrapper(io.BytesIO(), encoding=encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", terminal)
    monkeypatch.setattr(main, "app", lambda *_, **__: print_line("✓ café"))
    main.main()
    assert terminal.buffer.getvalue().decode(encoding) == f"{shown}\n"
