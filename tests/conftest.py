import pytest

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
