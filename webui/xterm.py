"""Fetches xterm.js into the static files, for `scripts/setup` and for the wheel's build."""

import base64
import hashlib
import io
import os
import tarfile
from pathlib import Path
from urllib.request import urlopen

FOLDER = Path(__file__).parent / "static" / "webui" / "xterm"
# Each package has its SHA-512, and the files that are taken from it.
_PACKAGES = {
    "@xterm/xterm/-/xterm-6.0.0.tgz": (
        "TQwDdQGtwwDt+2cgKDLn0IRaSxYu1tSUjgKarSDkUM0ZNiSRXFpjxEsvc/Zgc5kq5omJ+V0a8/kIM2WD3sMOYg==",
        ("lib/xterm.mjs", "css/xterm.css", "LICENSE"),
    ),
    "@xterm/addon-fit/-/addon-fit-0.11.0.tgz": (
        "jYcgT6xtVYhnhgxh3QgYDnnNMYTcf8ElbxxFzX0IZo+vabQqSPAjC3c1wJrKB5E19VwQei89QCiZZP86DCPF7g==",
        ("lib/addon-fit.mjs",),
    ),
}


def fetch() -> None:
    stamp = FOLDER / "packages.txt"
    if stamp.exists() and stamp.read_text().split() == list(_PACKAGES):
        return
    FOLDER.mkdir(exist_ok=True)
    registry = os.environ.get("NPM_CONFIG_REGISTRY", "https://registry.npmjs.org").rstrip("/")
    for package, (digest, names) in _PACKAGES.items():
        with urlopen(f"{registry}/{package}", timeout=60) as reply:
            data = reply.read()
        if hashlib.sha512(data).digest() != base64.b64decode(digest):
            raise ValueError(f"{package} does not have the expected contents.")
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            for name in names:
                file = archive.extractfile(f"package/{name}")
                assert file
                (FOLDER / Path(name).name).write_bytes(file.read())
    stamp.write_text("\n".join(_PACKAGES) + "\n")


if __name__ == "__main__":
    fetch()
