import signal

import pytest

# A shell ignores SIGINT for what it starts in the background, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
pytest.register_assert_rewrite("tests.rigs")
pytest_plugins = [
    "tests.rigs.browser",
    "tests.rigs.docker",
    "tests.rigs.far_engine",
    "tests.rigs.gpu",
    "tests.rigs.homes",
    "tests.rigs.postgres",
    "tests.rigs.runners",
]
