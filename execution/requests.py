"""A request to run something, and the spool file in which it waits for a worker.

The file holds `env` and `stdin`, which may be secret, and the request's id and span. The task holds
only the row's id, so it can be sent again if Redis loses it.
"""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.conf import settings
from django.utils.crypto import salted_hmac

from egress import loading, sandbox
from execution.backends.base import Invocation
from execution.models import Commit, Execution
from primitives import paths
from telemetry import context, spans

AUTO = "auto"


class Fallback(NamedTuple):
    """Says how the container runs a script if `auto`'s attempt in the shell gives up."""

    backend: str
    may_write: bool
    timeout_ms: int


@dataclass(frozen=True)
class Request:
    source: str
    timeout_ms: int | None = None
    backend: str = AUTO
    cwd: bytes | None = None  # None means the session's, or else /workspace.
    env: dict[str, str] = field(default_factory=dict)
    stdin: bytes = b""
    encoding: str = "utf8"
    id: str | None = None
    input: Any = None
    commit: str = Commit.ALWAYS
    takes_turns: bool = False  # It waits for the shell's other writers.
    code_mode: dict[str, Any] | None = None  # It names the actor for whom tools are called.
    background: bool = False
    interactive: bool = False
    tty: dict[str, int] | None = None
    session: str | None = None
    kernel: str | None = None

    @property
    def live(self) -> dict[str, Any]:
        """Returns those of its fields that are set and that only a container can honour."""
        names = ("background", "interactive", "tty", "session", "kernel")
        outside = {"cwd": paths.text(self.cwd)} if self.cwd and paths.is_outside(self.cwd) else {}
        return {name: value for name in names if (value := getattr(self, name))} | outside

    def fingerprint(self) -> str:
        """The hash is keyed, so that it cannot be used to guess a short secret in `env`."""
        # Stored hashes must stay the same, so a field that came later counts only when it is set.
        timeout_ms = self.timeout_ms or settings.DEFAULT_TIMEOUT_MS
        fields = [self.source, timeout_ms, self.backend, paths.text(self.cwd or b""), self.env]
        fields += [self.encoding] if self.input is None else [self.encoding, self.input]
        fields += [] if self.commit == Commit.ALWAYS else [None, self.commit]
        fields += [self.live, self.cwd is None] if self.live else []
        text = json.dumps(fields, sort_keys=True).encode()
        return salted_hmac("execution", text + self.stdin, algorithm="sha256").hexdigest()


def spool(execution: Execution, request: Request, **decided: Any) -> None:
    fields = {
        "cwd": paths.absolute(request.cwd or b""),
        "has_cwd": request.cwd is not None,
        "own_env": list(request.env),
        "terminal": request.tty and [request.tty["cols"], request.tty["rows"]],
        "env": execution.workspace.env | request.env,
        "input": request.input,
        "code_mode": request.code_mode,
        **decided,
    }
    fields["takes_turns"] |= request.takes_turns
    trace = json.dumps([context.request_id.get(), spans.current().headers()])
    execution.request_path.parent.mkdir(exist_ok=True)
    with open(os.open(execution.request_path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.writelines((f"{trace}\n{json.dumps(fields)}\n".encode(), request.stdin))


def trace_context(execution: Execution) -> tuple[str, dict[str, str]]:
    """Returns the id of the HTTP request that started the execution, and its span's headers."""
    with suppress(OSError, ValueError), execution.request_path.open("rb") as file:
        request_id, parent = json.loads(file.readline())
        return request_id, parent
    return "", {}  # `take` meets the same trouble, and reports it.


def take(execution: Execution) -> tuple[Invocation, Fallback | None]:
    policy = loading.in_force(execution.workspace, execution.backend)
    with execution.request_path.open("rb") as file:
        file.readline()  # The first line is the trace context.
        fields = json.loads(file.readline())
        fields["env"] = sandbox.placeholders(policy) | fields["env"]
        fallback = fields.pop("fallback", None)
        invocation = Invocation(execution, policy, **fields, stdin=file.read())
    execution.request_path.unlink()
    return invocation, fallback and Fallback(*fallback)
