"""A request to run something, and the file in which its private parts wait for a worker."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.conf import settings
from django.utils.crypto import salted_hmac

from egress import loading, sandbox
from execution.backends.protocol import Job
from execution.models import Commit, Execution
from primitives import paths
from telemetry import context, spans

AUTO = "auto"


class Fallback(NamedTuple):
    """How the container runs a script that `auto` has tried in the shell."""

    backend: str
    may_write: bool
    timeout_ms: int


@dataclass(frozen=True)
class Request:
    source: str
    timeout_ms: int | None = None
    backend: str = AUTO
    cwd: bytes = b""
    env: dict[str, str] = field(default_factory=dict)
    stdin: bytes = b""
    encoding: str = "utf8"
    id: str | None = None
    input: Any = None
    commit: str = Commit.ALWAYS
    takes_turns: bool = False  # With other writers in the shell.
    code_mode: dict[str, Any] | None = None  # For whom it calls tools.

    def fingerprint(self) -> str:
        """Keyed, so that it cannot be used to guess a short secret in `env`."""
        timeout_ms = self.timeout_ms or settings.DEFAULT_TIMEOUT_MS
        fields = [self.source, timeout_ms, self.backend, paths.text(self.cwd), self.env]
        fields += [self.encoding] if self.input is None else [self.encoding, self.input]
        fields += [] if self.commit == Commit.ALWAYS else [None, self.commit]
        text = json.dumps(fields, sort_keys=True).encode()
        return salted_hmac("execution", text + self.stdin, algorithm="sha256").hexdigest()


def spool(execution: Execution, request: Request, **decided: Any) -> None:
    """In a file and not in the task, so that a task which Redis loses can be sent again."""
    fields = {
        "cwd": paths.absolute(request.cwd),
        "env": execution.workspace.env | request.env,
        "input": request.input,
        "code_mode": request.code_mode,
        **decided,
    }
    fields["takes_turns"] |= request.takes_turns
    sent_by = json.dumps([context.request_id.get(), spans.current().headers()])
    execution.request_path.parent.mkdir(exist_ok=True)
    with open(os.open(execution.request_path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.writelines((f"{sent_by}\n{json.dumps(fields)}\n".encode(), request.stdin))


def sender(execution: Execution) -> tuple[str, dict[str, str]]:
    """The id of the request that asked for it, and the headers of its span."""
    with suppress(OSError, ValueError), execution.request_path.open("rb") as file:
        request_id, parent = json.loads(file.readline())
        return request_id, parent
    return "", {}  # `take` meets the same trouble, and reports it.


def take(execution: Execution) -> tuple[Job, Fallback | None]:
    policy = loading.in_force(execution.workspace, execution.backend)
    with execution.request_path.open("rb") as file:
        file.readline()  # The sender.
        fields = json.loads(file.readline())
        fields["env"] = sandbox.placeholders(policy) | fields["env"]
        fallback = fields.pop("fallback", None)
        job = Job(execution, policy, **fields, stdin=file.read())
    execution.request_path.unlink()
    return job, fallback and Fallback(*fallback)
