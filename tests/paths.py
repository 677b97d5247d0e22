"""Where the checkout and its test data are."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"
CACHE = ROOT / ".cache"
