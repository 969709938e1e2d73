"""The interface between the worker and a backend."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from django.conf import settings

from egress.decision import Policy
from execution.models import Execution, NamedBackend, Status
from primitives import paths
from primitives.errors import DeskhandError
from workspaces.models import Workspace
from workspaces.store import Revision
from workspaces.store.diff import no_changes


def checked_source(source: str, field: str) -> str:
    if len(source.encode()) > settings.MAX_SOURCE_BYTES:
        limit = f"{settings.MAX_SOURCE_BYTES} bytes (DESKHAND_MAX_SOURCE_BYTES)"
        raise DeskhandError("E2BIG", f"{field}: May be at most {limit}.")
    return source


@dataclass(frozen=True)
class Invocation:
    """A backend is given this to run an execution."""

    execution: Execution
    policy: Policy  # This is the policy at the start. The gateway rereads it for each request.
    cwd: str
    env: dict[str, str]
    stdin: bytes
    timeout_ms: int  # A background execution may have 0, for none.
    has_cwd: bool = True
    own_env: list[str] = field(default_factory=list)  # The request itself named these.
    terminal: tuple[int, int] | None = None
    input: Any = None
    takes_turns: bool = False
    code_mode: dict[str, Any] | None = None


@dataclass
class Result:
    status: str
    exit_code: int | None = None
    duration_ms: int | None = None
    revision: int | None = None
    changes: dict[str, int] = field(default_factory=no_changes)
    conflicts: list[str] = field(default_factory=list)
    skipped: list[dict[str, str]] = field(default_factory=list)
    overlapped_with: list[str] = field(default_factory=list)
    uncertain: list[str] = field(default_factory=list)
    error: dict[str, Any] | None = None
    held_until: int | None = None  # The unit is nanoseconds.
    revisions: list[int] = field(default_factory=list)  # It, or Code Mode's calls, made these.
    jobs: list[dict[str, Any]] = field(default_factory=list)
    truncated: bool = False
    fresh: list[str] = field(default_factory=list)  # `execution.restarts` reads this.
    restarted: dict[str, Any] | None = None
    pid: int | None = None  # It is that of a command's bash, in its container.
    # A cell has its `count` in its kernel, and in `value_at` the index of its value's result.
    cell: dict[str, int] = field(default_factory=dict)

    @classmethod
    def failure(cls, error: DeskhandError) -> "Result":
        return cls(Status.FAILED, error=error.as_json())

    def with_error(self, error: DeskhandError) -> "Result":
        status = Status.FAILED if self.status == Status.COMPLETED else self.status
        return Result(status, self.exit_code, self.duration_ms, error=error.as_json())

    @classmethod
    def cancelled(cls) -> "Result":
        return cls(Status.CANCELLED, exit_code=130)

    @classmethod
    def of(cls, revision: Revision) -> "Result":
        """Reads back the result that a backend stored in the detail of its revision."""
        conflicts = [paths.absolute(path) for path in revision.conflicts]
        return cls(**revision.author.detail, revision=revision.number, conflicts=conflicts)


class Channel:
    """Carries a running command's output to the worker, and kill signals to the command."""

    write: Callable[[int, bytes], None]  # It takes a stream's number and its next bytes.
    lock: int  # Any other process that may still commit its work must hold this too.

    def __init__(self) -> None:
        self.signal: int | None = None
        self.is_truncated = False  # The backend itself dropped some output.
        self._handler: Callable[[int], None] | None = None
        self._mutex = threading.Lock()

    def kill(self, signal: int) -> None:
        with self._mutex:
            self.signal = signal
            if self._handler:
                self._handler(signal)

    def on_kill(self, handler: Callable[[int], None] | None) -> None:
        """Sets the handler, and calls it at once if a kill came earlier."""
        with self._mutex:
            self._handler = handler
            if handler and self.signal:
                handler(self.signal)


class Backend(ABC):
    summary: str  # The `exec` tool tells models this about the backend.

    def __init__(self, config: NamedBackend, default_limit_ms: int) -> None:
        self.config, self.kind = config, config.kind
        limit_ms = config.timeout_ms or default_limit_ms
        self.longest_timeout_ms: int = min(limit_ms, settings.MAX_TIMEOUT_MS)

    @abstractmethod
    def run(self, invocation: Invocation, channel: Channel) -> Result:
        """Runs it at most once, and returns after its revision is durable.

        Raises DeskhandError if it could not start, and ConnectionError if its fate is unknown.
        """

    def why_unavailable(self, *, may_be_stale: bool = False) -> str | None:
        return None

    def warm_up(self) -> None:  # noqa: B027
        """Prepares for the next execution, while nobody is waiting."""

    def release(self, workspace: Workspace) -> None:  # noqa: B027
        """Stops whatever the backend keeps running for the workspace."""
