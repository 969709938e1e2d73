"""What the server answers, with types. The fields are the API's."""

import base64
import codecs
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import cache
from types import UnionType
from typing import TYPE_CHECKING, Any, Literal, Self, get_args, get_origin

from deskhand.errors import CommandFailed

Status = Literal["queued", "running", "completed", "failed", "cancelled", "timed_out", "lost"]


class Record:
    """`json` is the reply as it came, with whatever a newer server has added."""

    def __init__(self, json: dict[str, Any]) -> None:
        self.json = json

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.json == vars(other)["json"]

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in self.json.items() if name != "token")
        return f"{type(self).__name__}({', '.join(shown)})"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name not in (fields := _fields(type(self))):
                raise AttributeError(f"{type(self).__name__} has no field {name!r}")
            value = self.json.get(name)
            return None if value is None else fields[name](value)


@cache
def _fields(kind: type) -> dict[str, Callable[[Any], Any]]:
    declared = (getattr(base, "__annotations__", {}) for base in reversed(kind.__mro__))
    return {name: _reader(hint) for hints in declared for name, hint in hints.items()}


def _reader(hint: Any) -> Callable[[Any], Any]:
    if isinstance(hint, UnionType):
        return _reader(get_args(hint)[0])
    if get_origin(hint) is list:
        read = _reader(get_args(hint)[0])
        return lambda values: [read(value) for value in values]
    if hint is datetime:
        return datetime.fromisoformat
    return hint if isinstance(hint, type) and issubclass(hint, Record) else lambda value: value


class Problem(Record):
    code: str
    message: str
    path: str | None
    paths: list[str] | None


class Changes(Record):
    added: int
    modified: int
    deleted: int


class Overwritten(Record):
    path: str


class Skipped(Record):
    path: str
    reason: str


class Entry(Record):
    path: str
    name: str
    type: Literal["file", "directory", "symlink"]
    size: int
    mode: str
    mtime: datetime
    hash: str | None
    target: str | None


class Written(Entry):
    revision: int
    conflicts: list[Overwritten]


class PathAt(Record):
    path: str
    revision: int


class Imported(Record):
    revision: int
    entries: int
    conflicts: list[Overwritten]
    skipped: list[Skipped]


class Match(Record):
    path: str
    line: int
    text: str
    before: list[str] | None
    after: list[str] | None
    encoding: str | None  # It is None for UTF-8.


class Committed(Record):
    revision: int | None
    changes: Changes
    conflicts: list[Overwritten]
    skipped: list[Skipped]


class NetworkError(Record):
    host: str
    port: int
    message: str


class Denial(NetworkError):
    policy: str
    rule: str


class Summary(Committed):
    """A summary is an execution without its output."""

    id: str
    actor: str
    backend: str
    backend_reason: str | None
    status: Status
    exit_code: int | None
    truncated: bool
    value: Any
    duration_ms: int | None
    commit: str
    committed: bool
    held_until: datetime | None
    purged: bool
    overlapped_with: list[str]
    uncertain: list[str]
    denied: list[Denial]
    network_errors: list[NetworkError]
    error: Problem | None
    parent: str | None
    revisions: list[int]
    source: str
    encoding: str
    output_dropped: bool
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def ok(self) -> bool:
        return self.status == "completed"

    @property
    def is_final(self) -> bool:
        return self.status not in ("queued", "running")


class Result(Summary):
    """A result adds the start of the output. Its bytes are exact if it ran with `binary`."""

    def _bytes(self, stream: str) -> bytes:
        text: str = self.json[stream]
        return base64.b64decode(text) if self.encoding == "base64" else text.encode()

    @property
    def stdout_bytes(self) -> bytes:
        return self._bytes("stdout")

    @property
    def stderr_bytes(self) -> bytes:
        return self._bytes("stderr")

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")

    def check(self) -> Self:
        """Raises CommandFailed unless it is `ok`."""
        if self.ok:
            return self
        why = self.error.message if self.error else (self.stderr or self.stdout)[-2000:].strip()
        message = f"Execution {self.id}: {self.status}, exit code {self.exit_code}. {why}".strip()
        raise CommandFailed({"code": "ECOMMAND", "message": message, "result": self})


class Difference(Record):
    path: str
    change: Literal["added", "modified", "deleted", "renamed"]
    old_path: str | None
    patch: str | None
    binary: bool
    truncated: bool
    type: str | None
    old_type: str | None
    mode: str | None
    old_mode: str | None
    size: int | None
    old_size: int | None


class Revision(Record):
    revision: int
    time: datetime
    actor: str
    operation: str
    target: str | None
    execution: str | None
    changes: Changes | None
    undoes: int | None
    restores: int | None
    jobs_of: list[str]
    uncertain: list[str]
    conflicts: list[Overwritten]
    snapshots: list[str]
    size: int
    entries: int


class Snapshot(Record):
    name: str
    revision: int
    actor: str
    created_at: datetime


class Purged(Record):
    revision: int
    copies: list[PathAt]


class WorkspaceInfo(Record):
    id: str
    name: str
    backends: list[str]
    egress: dict[str, str]
    env: dict[str, str | None]
    labels: dict[str, str]
    local_paths: list[str]
    skills: bool
    expires_at: datetime | None
    created_at: datetime
    revision: int | None
    size: int | None
    entries: int | None
    stored_bytes: int | None


class DeletedWorkspace(Record):
    id: str
    name: str
    deleted_at: datetime
    erased_at: datetime


class Backend(Record):
    id: str
    name: str
    kind: str
    access: str
    max_timeout_ms: int
    modules: list[str]
    available: bool
    reason: str | None


class ContainerState(Record):
    state: Literal["running", "stopped"]
    runtime: str | None
    files: str | None


class Process(Record):
    pid: int
    ppid: int
    command: str
    execution: str | None


class ArtifactSummary(Record):
    name: str
    remote: str
    description: str
    size: int
    imported_from: str | None
    created_by: str
    created_at: datetime
    pushed_at: datetime | None


class Artifact(ArtifactSummary):
    default_branch: str
    refs: dict[str, str]


class NewArtifact(Artifact):
    token: str
    token_id: int
    token_expires_at: datetime


class ArtifactToken(Record):
    id: int
    prefix: str
    scope: str
    created_by: str
    created_at: datetime
    expires_at: datetime


class NewArtifactToken(ArtifactToken):
    token: str


class Asset(Record):
    id: str
    url: str
    name: str
    path: str
    size: int
    created_by: str
    created_at: datetime
    expires_at: datetime


class Mount(Record):
    id: int
    path: str
    source: str | None
    mode: str
    state: str
    version: str | None
    pending: int
    skipped: list[Skipped]
    error: Problem | None
    retry_at: datetime | None
    loaded_at: datetime | None
    created_at: datetime


class ChangedMount(Mount):
    revision: int | None


class MountSource(Record):
    name: str
    kind: str
    location: str | None
    ref: str
    writable: bool
    created_at: datetime


class Token(Record):
    id: int
    name: str
    prefix: str
    scopes: list[str]
    policies: list[str]
    workspace: str | None
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None


class NewToken(Token):
    token: str


class Policy(Record):
    name: str
    mode: str
    rules: list[dict[str, Any]]
    include: list[str]
    allow_networks: list[str]
    secrets: list[str]
    report_only: bool
    built_in: bool
    audited: bool


class Verdict(Record):
    allowed: bool
    rule: str
    reason: str
    would_deny: bool
    secrets: list[str]


class Secret(Record):
    name: str
    hosts: list[str]
    header: str
    format: str
    env: str | None
    created_at: datetime
    updated_at: datetime


class Event(Record):
    id: int
    time: datetime
    actor: str
    action: str
    workspace: str | None
    workspace_id: str | None
    target: str | None
    outcome: Literal["allowed", "denied", "error"]
    execution: str | None
    revision: int | None
    detail: dict[str, Any]
    seq: int
    prev_hash: str
    key_id: str
    hash: str


class Verification(Record):
    ok: bool
    events: int
    checkpoint: int | None
    faults: list[str]


class Tool(Record):
    name: str
    description: str
    input_schema: dict[str, Any]
    read_only: bool


class Media(Record):
    media_type: str
    data: str  # It is in base64.


class ToolResult(Record):
    """`text` and `media` are for a model, and `data` for a program."""

    text: str
    media: list[Media]
    data: dict[str, Any]
    is_error: bool
    revision: int | None


class Amounts(Record):
    running: int | None
    containers: int | None
    storage_bytes: int | None
    requests_per_minute: int | None


class Team(Record):
    name: str
    limits: Amounts
    usage: Amounts


class Encoding(Record):
    """This is what the server says of a text file's encoding."""

    path: str
    revision: int
    encoding: str | None  # It is None for a file that is not text.
    codec: str | None
    bom: bool
    guessed: bool

    @property
    def notice(self) -> str:
        return f"Read as {self.encoding}{', which is a guess' * self.guessed}."

    def decode(self, pieces: Iterable[bytes], errors: str = "strict") -> Iterator[str]:
        """Yields the text of the file's bytes, without a byte order mark."""
        texts = codecs.iterdecode(pieces, self.codec or "utf-8", errors)
        yield next(texts, "").removeprefix("\ufeff")
        yield from texts
