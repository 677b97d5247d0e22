import pytest

from runners.transcript import Transcript
from tests.paths import CASES

# The real output of uv for one of NVIDIA's placeholder packages, with its host set to a closed port, less the frames.
PLACEHOLDER = (CASES / "recorded/placeholder-package.log").read_text()
PIP_OFFLINE = """Looking in indexes: https://me:secret@mirror.example/simple
WARNING: Retrying after connection broken by 'NewConnectionError([Errno -2] Name or service not known)': /simple/numpy/
ERROR: No matching distribution found for numpy"""


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (PLACEHOLDER, "127.0.0.1:9 cannot be reached."),
        (PIP_OFFLINE, "mirror.example cannot be reached."),
        ("ERROR: No matching distribution found for numpy==9.9", "the package index has no numpy==9.9 for"),
        (
            "error: Failed to fetch: `https://a.example/x`\n cause: invalid peer certificate",
            "the certificate of a.example",
        ),
        ('error: Get "https://hub.example/v2/": dial tcp: no such host', "hub.example cannot be reached."),
        ("error: Failed to download x\n  cause: No space left on device (os error 28)", "the disk is full."),
        ("error: Failed to build x\n  cause: Something new\nhint: Try again", "the installer says “Something new”."),
    ],
)
def test_a_failure_names_its_cause_in_one_line_and_the_log_stays_whole(output, cause):
    transcript = Transcript(lambda line: None, lambda: False)
    transcript.write(output.encode())
    message = str(transcript.failure("It failed"))
    assert message.startswith(f"It failed, because {cause}") and "\n" not in message and "driver" not in message
    assert transcript.log.split() == output.replace("me:secret@", "").split()
