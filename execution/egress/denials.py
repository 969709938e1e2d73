"""What was denied while an execution ran. Most clients do not show a proxy's reply, so the
execution's own reply does."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from execution.egress.decision import Request
from execution.egress.gateway.refusals import Refusal

_MOST = 20


def note(files: Iterable[str], request: Request, policy: str, refusal: Refusal) -> None:
    fields = {"host": request.host, "port": request.port, "policy": policy, "rule": refusal.rule}
    line = json.dumps(fields | {"message": refusal.message}) + "\n"
    for path in files:
        with suppress(OSError), open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
            earlier = file.readlines()
            if line not in earlier and len(earlier) < _MOST:
                file.write(line)


def read(path: Path) -> list[dict[str, Any]]:
    found = []
    with suppress(FileNotFoundError, ValueError):  # The last line may be half written.
        for line in path.read_text().splitlines():
            found.append(json.loads(line))
    return found
