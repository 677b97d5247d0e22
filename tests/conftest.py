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
    "tests.rigs.keeping",
    "tests.rigs.pages",
    "tests.rigs.postgres",
    "tests.rigs.runners",
    "tests.rigs.s3",
]

# Every fixture that provides a runner, a job process, a browser or a server is built on one of these.
SLOW_FIXTURES = {"browser", "docker_host", "gpu_bench", "new_bench", "postgres", "venv_runners"}
# A test module that imports one of these starts such things itself.
SLOW_RIGS = {"Bench", "Server", "bindings", "install", "open_faulty_bench"}
SLOW_MARKERS = {"browser", "docker", "gpu", "index", "postgres"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that `make test-fast` runs."""
    for item in items:
        markers = {marker.name for marker in item.iter_markers()}
        if not (SLOW_FIXTURES & set(item.fixturenames) or SLOW_RIGS & set(vars(item.module)) or SLOW_MARKERS & markers):
            item.add_marker(pytest.mark.fast)
