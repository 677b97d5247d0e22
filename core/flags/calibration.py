"""A user's INT8 calibration cache: the scales that TensorRT 10 and earlier take in place of Q/DQ nodes."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from core.errors import Refused
from core.flags.parse import parse_flags
from core.user_files import read_text

MAX_CACHE_BYTES = 1 << 20
HEADER = re.compile(r"TRT-\d+-(?:EntropyCalibration2?|MinMaxCalibration)")
SCALE = re.compile(r".+: [0-9a-fA-F]{1,8}")


def read_cache(path: Path) -> str:
    return read_text(path, MAX_CACHE_BYTES)


def caches_named_in(flag_sets: Iterable[str], folder: Path = Path()) -> dict[str, str]:
    """Read the files that --calib names. Only the command line may call this: the paths are the typist's own."""
    caches: dict[str, str] = {}
    for flags in (flags for flags in map(parse_flags, flag_sets) if flags.calibration_path):
        name, cache = str(flags.options["calib"]), read_cache(folder / Path(flags.calibration_path).expanduser())
        if caches.setdefault(name, cache) != cache:
            raise Refused(f"Two different calibration caches are called {name}. Rename one.")
    return caches


def cache_named(name: str, caches: Mapping[str, str]) -> str:
    """Return a cache as TensorRT reads it. It would pass over a damaged one, and make up the scales."""
    if name not in caches:
        raise Refused(
            f"--calib names {name}, and this comparison has no such calibration cache. Start a new comparison with "
            "that file: upload it on the page, or give its path to --calib in trtdiff compare."
        )
    if len(caches[name]) > MAX_CACHE_BYTES:
        raise Refused(f"{name} is larger than the limit of {MAX_CACHE_BYTES >> 20} MB for a calibration cache.")
    header, *scales = [line.strip() for line in caches[name].splitlines() if line.strip()] or [""]
    if not HEADER.fullmatch(header):
        raise Refused(
            f"{name} is not an entropy or min-max calibration cache of TensorRT. Its first line should be like "
            "TRT-8601-EntropyCalibration2."
        )
    if not scales:
        raise Refused(f"{name} holds no scales. Calibrate again.")
    if damaged := next((line for line in scales if not SCALE.fullmatch(line)), None):
        raise Refused(f"{name} has the line “{damaged[:80]}”, where a scale such as “images: 3c010a14” was expected.")
    return "\n".join([header, *scales, ""])
