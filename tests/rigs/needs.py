"""What happens to a test that lacks something."""

import os

import pytest


def missing(reason):
    """Skip on a user's machine. CI provides everything but a GPU, so there it is a failure."""
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide this: {reason}", pytrace=False)
    pytest.skip(reason)
