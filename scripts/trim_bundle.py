"""Keeps only what `trtdiff import` reads of a bundle. It makes the recorded example:

trtdiff export ID --format bundle -o whole.zip
python -m scripts.trim_bundle whole.zip core/examples/recorded.zip
"""

import sys
import zipfile

from core.exports.manifest import CHECKSUMS, MANIFEST


def trim(source: str, target: str) -> None:
    with zipfile.ZipFile(source) as whole, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as small:
        manifest = whole.read(MANIFEST).decode()
        listed = (line.split("  ", 1) for line in whole.read(CHECKSUMS).decode().splitlines())
        # A file that the bundle holds twice is found by its hash, so one copy is enough.
        kept = {sha: name for sha, name in listed if sha in manifest or name == MANIFEST}
        for name in kept.values():
            small.writestr(name, whole.read(name))
        small.writestr(CHECKSUMS, "".join(f"{sha}  {name}\n" for sha, name in kept.items()))


if __name__ == "__main__":
    trim(*sys.argv[1:])
