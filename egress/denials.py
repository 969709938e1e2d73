"""Lists the requests that were denied or failed while an execution ran. Most clients do not show a
proxy's reply, so the execution's own reply includes them."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from egress.decision import Request
from egress.refusals import Refusal

_MAX_ENTRIES = 20


def append(files: Iterable[str], request: Request, policy: str, refusal: Refusal) -> None:
    fields = {"host": request.host, "port": request.port, "message": refusal.message}
    fields |= {"policy": policy, "rule": refusal.rule} if refusal.is_denial else {}
    line = json.dumps(fields) + "\n"
    for path in files:
        with suppress(OSError), open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
            earlier = file.readlines()
            if line not in earlier and len(earlier) < _MAX_ENTRIES:
                file.write(line)


def read(path: Path) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {"denied": [], "network_errors": []}
    with suppress(FileNotFoundError, ValueError):  # The last line may be half written.
        for line in path.read_text().splitlines():
            entry = json.loads(line)
            found["denied" if "rule" in entry else "network_errors"].append(entry)
    return found
