"""What the server answers, with types. The server makes its OpenAPI schema from these too."""

import base64
import codecs
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import cache
from types import UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    Self,
    get_args,
    get_origin,
    get_type_hints,
)

from deskhand.errors import CommandFailed

Status = Literal["queued", "running", "completed", "failed", "cancelled", "timed_out", "lost"]
MAY_BE_ABSENT = object()  # A reply can leave out such a field, which then reads as None.
IS_UUID = object()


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
    return {name: _reader(hint) for name, hint in get_type_hints(kind).items()}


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
    path: Annotated[str | None, MAY_BE_ABSENT]
    paths: Annotated[list[str] | None, MAY_BE_ABSENT]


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
    mode: Annotated[str, "In octal, such as 0644."]
    mtime: datetime
    hash: Annotated[str | None, "BLAKE3 of a file's bytes; its ETag."]
    target: str | None


class Written(Entry):
    revision: int
    conflicts: Annotated[list[Overwritten], "If another writer changed it during the upload."]


class SmallFiles(Record):
    revision: int
    files: Annotated[dict[str, str], "Each name's contents, in base64."]


class Update(Record):
    path: str
    entry: Entry | None
    replaced: Annotated[bool, "It was made, removed or moved, so all below it may differ too."]


class Updates(Record):
    workspace_id: Annotated[str, IS_UUID]
    revision: int
    can_write: Annotated[bool, "The token has the scope `write`."]
    paths: Annotated[list[Update] | None, "Parents come first. Null if anything may have changed."]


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
    before: Annotated[list[str] | None, MAY_BE_ABSENT]
    after: Annotated[list[str] | None, MAY_BE_ABSENT]
    encoding: Annotated[str | None, MAY_BE_ABSENT, "Only if it is not UTF-8."]


class Committed(Record):
    revision: Annotated[int | None, "Null if none was made."]
    changes: Changes
    conflicts: Annotated[list[Overwritten], "Others' work that was overwritten."]
    skipped: list[Skipped]


class NetworkError(Record):
    host: str
    port: int
    message: str


class Denial(NetworkError):
    policy: str
    rule: str


class Job(Record):
    pid: int
    command: str


class Restart(Record):
    lost: list[Literal["processes", "sessions", "kernels", "tmp", "system_files"]]
    message: str


Results = Annotated[list[dict[str, Any]], "What a cell showed, by MIME type. Binary is in base64."]


class Summary(Committed):
    """A summary is an execution without its output."""

    id: str
    actor: str
    backend: str
    backend_reason: str | None
    status: Status
    exit_code: int | None
    truncated: bool
    value: Annotated[Any, "In a list, null if above 4 KiB."]
    duration_ms: int | None
    commit: Literal["always", "on_success", "never"]
    committed: bool
    held_until: Annotated[datetime | None, "It can be applied until then."]
    purged: bool
    overlapped_with: list[str]
    uncertain: Annotated[
        list[str], "Paths at or below which its work could not be told from another's."
    ]
    denied: Annotated[list[Denial], "What the gateway denied while it ran."]
    network_errors: Annotated[list[NetworkError], "Allowed servers that it could not reach."]
    error: Problem | None
    parent: str | None
    revisions: Annotated[
        list[int],
        "Those that it made in the background, on a terminal or by calls in Code Mode, or that "
        "applied it in parts.",
    ]
    background: bool
    interactive: bool
    tty: bool
    session: str | None
    kernel: str | None
    jobs: Annotated[list[Job], "What it left running."]
    restarted: Annotated[Restart | None, "What was lost with the last container."]
    source: Annotated[str, "Whole only in GET of one execution."]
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

    results: Results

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
    patch: Annotated[str | None, "Empty where git cannot express it."]
    binary: bool
    ignored: Annotated[bool, "A .gitignore covers it."]
    truncated: Annotated[bool, "The patch is too large to be here."]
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
    operation: Annotated[str, "The action of its audit event."]
    target: str | None
    execution: str | None
    changes: Annotated[Changes | None, "Null for the file routes."]
    undoes: int | None
    restores: int | None
    jobs_of: Annotated[list[str], "The executions whose jobs may have written it."]
    uncertain: Annotated[
        list[str], "Paths at or below which its work could not be told from another's."
    ]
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
    copies: Annotated[list[PathAt], "Other paths that have, or had, the same contents."]


class WorkspaceInfo(Record):
    id: Annotated[str, IS_UUID]
    name: str
    backends: list[str]
    egress: dict[str, str]
    env: Annotated[
        dict[str, str | None],
        "Values are null without `exec` or `manage`, or if their key is lost.",
    ]
    labels: dict[str, str]
    local_paths: list[str]
    skills: bool
    parent: Annotated[str | None, "The workspace that it is a fork of, while that exists."]
    keep_system: bool
    template: Annotated[str, "The one that it was made from, or empty."]
    system_bytes: Annotated[int, "Its kept system files, beyond the template's."]
    expires_at: datetime | None
    created_at: datetime
    revision: Annotated[int | None, "Null if the store is damaged."]
    size: int | None
    entries: int | None
    stored_bytes: int | None


class DeletedWorkspace(Record):
    id: Annotated[str, IS_UUID]
    name: str
    deleted_at: datetime
    erased_at: Annotated[datetime, "It can be brought back until then."]


class Backend(Record):
    id: str
    name: str
    kind: Literal["container", "shell", "javascript"]
    access: Literal["read-write", "read-only"]
    max_timeout_ms: int
    modules: Annotated[list[str], "For bare imports."]
    available: bool
    reason: str | None


class ContainerState(Record):
    state: Literal["running", "stopped"]
    runtime: str | None
    files: Literal["fuse", "copy"] | None
    system_bytes: Annotated[int, "Its kept system files, beyond the template's."]
    saved_at: Annotated[datetime | None, "When a change to those was last saved."]


class Template(Record):
    name: str
    source: Annotated[str, "The workspace that it was saved from."]
    size: Annotated[int, "Of its files in /workspace."]
    system_bytes: int
    backend: Annotated[str, "The one that gets its system files, if it has any."]
    local_paths: list[str]
    left_out: Annotated[list[str], "Credentials, shell history and mounts that it does not carry."]
    created_by: str
    created_at: datetime


class Process(Record):
    pid: int
    ppid: int
    command: str
    execution: Annotated[str | None, "The one that started it."]
    is_kernel: bool


class Port(Record):
    port: int
    pid: Annotated[int | None, "Null if the process is another user's."]
    command: str
    execution: str | None


class Preview(Record):
    id: str
    url: str
    port: int
    backend: str
    created_by: str
    created_at: datetime
    expires_at: datetime


class ContainerFile(Record):
    path: str
    size: int
    revision: Annotated[int | None, "Null outside /workspace, where files have no history."]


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
    token: Annotated[str, "It may push. Shown only here."]
    token_id: int
    token_expires_at: datetime


class ArtifactToken(Record):
    id: int
    prefix: str
    scope: Literal["read", "write"]
    created_by: str
    created_at: datetime
    expires_at: datetime


class NewArtifactToken(ArtifactToken):
    token: Annotated[str, "Shown only here."]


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
    source: Annotated[str | None, "Null for the skills."]
    mode: str
    state: Annotated[str, "unloaded, loaded, writing or failed."]
    version: Annotated[str | None, "For git, the commit."]
    pending: Annotated[int, "Files that wait to be written back."]
    skipped: list[Skipped]
    error: Problem | None
    retry_at: datetime | None
    loaded_at: datetime | None
    created_at: datetime


class ChangedMount(Mount):
    revision: Annotated[int | None, "The workspace's newest."]


class MountSource(Record):
    name: str
    kind: str
    location: Annotated[str | None, "Null without `operator`."]
    ref: str
    writable: bool
    created_at: datetime


class Token(Record):
    id: int
    name: str
    prefix: Annotated[str, "The first characters, to tell tokens apart."]
    scopes: list[str]
    policies: list[str]
    workspace: str | None
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None


class NewToken(Token):
    token: Annotated[str, "Shown only here."]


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
    would_deny: Annotated[bool, "Allowed only by `report_only`."]
    secrets: list[str]


class Secret(Record):
    name: str
    hosts: list[str]
    header: str
    format: str
    env: str | None
    created_at: datetime
    updated_at: datetime


class Review(Record):
    time: datetime
    actor: str
    verdict: Literal["flagged", "reviewed"]
    note: str


class Event(Record):
    id: int
    time: datetime
    actor: str
    action: str
    workspace: str | None
    workspace_id: Annotated[str, IS_UUID] | None
    target: str | None
    outcome: Literal["allowed", "denied", "error"]
    execution: str | None
    revision: int | None
    detail: dict[str, Any]
    seq: int
    prev_hash: str
    key_id: str
    hash: str
    reviews: Annotated[list[Review], "Oldest first."]


class Verification(Record):
    ok: bool
    events: int
    checkpoint: Annotated[int | None, "The last `seq` signed."]
    faults: list[str]
    suspects: Annotated[list[int], "The `seq` of each event at fault, or next to missing ones."]


class Tool(Record):
    name: str
    description: str
    input_schema: Annotated[dict[str, Any], "JSON Schema."]
    read_only: bool


class Media(Record):
    media_type: str
    data: Annotated[str, "Base64."]


class ToolResult(Record):
    """`text` and `media` are for a model, and `data` for a program."""

    text: Annotated[str, "For a model."]
    media: list[Media]
    data: Annotated[dict[str, Any], "For a program."]
    is_error: Annotated[bool, "A command could not run to its end."]
    revision: Annotated[int | None, "If it made one."]


class Amounts(Record):
    running: Annotated[int | None, "Executions, queued ones too."]
    containers: int | None
    storage_bytes: Annotated[int | None, "Files, artifacts and assets."]
    requests_per_minute: Annotated[int | None, "They are counted only under a limit."]


class Team(Record):
    name: str
    limits: Annotated[Amounts, "null is no limit."]
    usage: Amounts


class Encoding(Record):
    """This is what the server says of a text file's encoding."""

    path: str
    revision: int
    encoding: Annotated[str | None, "Null if it is not text."]
    codec: Annotated[str | None, "The Python codec that reads it."]
    bom: Annotated[bool, "It starts with a byte order mark."]
    guessed: bool

    @property
    def notice(self) -> str:
        return f"Read as {self.encoding}{', which is a guess' * self.guessed}."

    def decode(self, pieces: Iterable[bytes], errors: str = "strict") -> Iterator[str]:
        """Yields the text of the file's bytes, without a byte order mark."""
        texts = codecs.iterdecode(pieces, self.codec or "utf-8", errors)
        yield next(texts, "").removeprefix("\ufeff")
        yield from texts
