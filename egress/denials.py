"""What was denied, or failed, while an execution ran. Most clients do not show a proxy's reply,
so the execution's own reply does."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from egress.decision import Request
from egress.refusals import Refusal

_MOST = 20


def note(files: Iterable[str], request: Request, policy: str, refusal: Refusal) -> None:
    fields = {"host": request.host, "port": request.port, "message": refusal.message}
    fields |= {"policy": policy, "rule": refusal.rule} if refusal.is_denial else {}
    line = json.dumps(fields) + "\n"
    for path in files:
        with suppress(OSError), open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
            earlier = file.readlines()
            if line not in earlier and len(earlier) < _MOST:
                file.write(line)


def read(path: Path) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {"denied": [], "network_errors": []}
    with suppress(FileNotFoundError, ValueError):  # The last line may be half written.
        for line in path.read_text().splitlines():
            entry = json.loads(line)
            found["denied" if "rule" in entry else "network_errors"].append(entry)
    return found
