"""Keys that are made on first use, by whichever process comes first."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

FOLDER = "keys"  # It has this name in the data folder and in a backup.
OF_SETTINGS = {"SECRET_KEY": "secret", "AUDIT_KEY": "audit", "SECRETS_KEY": "egress-secrets"}
GATEWAY_CA = "gateway.pem"


def read_or_create(path: Path, make: Callable[[], bytes]) -> bytes:
    if not path.exists():
        path.parent.mkdir(0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent) as file:
            file.write(make())
            file.flush()
            os.fsync(file.fileno())
            with suppress(FileExistsError):  # Another process was first.
                os.link(file.name, path)
    return path.read_bytes()
