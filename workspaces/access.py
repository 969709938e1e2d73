"""Who may do what, and the events that say what they did.

Every service runs inside `operation`, which checks permission and writes the event. Every route,
page and tool call runs inside `gate`, which makes the same check before any input is parsed, and
writes an event only for a failure that no service has recorded.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NoReturn
from uuid import UUID

from django.db import transaction

from audit import chain, prepared, sampling
from audit.models import Outcome
from primitives import paths
from primitives.errors import DeskhandError, is_disk_full
from workspaces.errors import Denied, as_deskhand_error
from workspaces.models import NAME, ROLE_SCOPES, Member, Scope, Token, Workspace
from workspaces.placement import placement
from workspaces.store import Author

# A client at a limit tends to retry at once, so past a rate its failures are only counted.
_LIMIT_CODES = ("EAGAIN", "EDQUOT")
_LIMIT_EVENTS_PER_MINUTE = 30

# These are the errors that have had their event since the current gate was entered.
_recorded_errors: ContextVar[list[BaseException]] = ContextVar("recorded_errors")


@dataclass(frozen=True)
class Actor:
    name: str
    team_id: UUID
    scopes: frozenset[str] = frozenset(Scope.values)
    workspace_id: UUID | None = None  # A token may be limited to one workspace.
    expires_at: datetime | None = None
    token_id: int | None = None
    member_id: int | None = None
    parent: str = ""  # This names the Code Mode execution that it acts through, if any.
    has_slot: bool = False  # The executions that it starts use the parent's slot.

    def as_json(self) -> dict[str, Any]:
        """Returns what a worker or another node needs in order to act for it."""
        ids = {"team_id": self.team_id, "workspace_id": self.workspace_id}
        plain = {name: value and str(value) for name, value in ids.items()}
        return vars(self) | plain | {"scopes": sorted(self.scopes), "expires_at": None}

    @classmethod
    def of_json(cls, fields: dict[str, Any]) -> "Actor":
        ids = {name: UUID(fields[name]) for name in ("team_id", "workspace_id") if fields.get(name)}
        return cls(**fields | ids | {"scopes": frozenset(fields["scopes"])})

    @property
    def lineage(self) -> dict[str, str]:
        """Returns what its revisions and events add to their detail."""
        return {"parent": self.parent} if self.parent else {}

    def has(self, scope: str) -> bool:
        return scope in self.scopes or (scope == Scope.READ and Scope.EXEC in self.scopes)

    def sees(self, workspace: Workspace) -> bool:
        return workspace.team_id == self.team_id and self.workspace_id in (None, workspace.id)


@dataclass(frozen=True)
class Action:
    name: str
    scopes: tuple[str, ...]
    either: bool = False  # Any one of the scopes is enough.
    team_wide: bool = False  # A token that is limited to one workspace may not do it.
    atomic: bool = False  # It changes the control database, in one transaction with its event.
    stops: bool = False  # It stops something that may be running away, so no rate limit applies.
    needs_files: bool = True  # A cluster first fetches the workspace from its replica.


@dataclass
class Operation:
    actor: Actor
    action: Action
    workspace: Workspace | None = None
    target: str = ""
    execution: str = ""
    detail: dict[str, Any] = field(default_factory=dict)
    is_recorded: bool = False  # Its event is written already, or will be with its revision.

    def author(self, path: bytes) -> Author:
        return Author(
            self.actor.name, self.action.name, path, detail=self.detail | self.actor.lineage
        )

    def record(self, outcome: str = Outcome.ALLOWED) -> None:
        chain.record(
            self.actor.team_id,
            self.actor.name,
            self.action.name,
            outcome=outcome,
            workspace_id=self.workspace.id if self.workspace else None,
            workspace=self.workspace.name if self.workspace else "",
            target=self.target,
            execution=self.execution or self.actor.parent,
            detail=self.detail | self.actor.lineage,
        )

    def record_failure(self, error: BaseException) -> None:
        """Writes a failure's event. Most errors leave only a code, as messages may quote input."""
        recorded = _recorded_errors.get([])
        if error in recorded:  # One service called another, which has written the event.
            return
        recorded.append(error)
        if isinstance(error, Denied):
            self.detail = {"code": error.code, "reason": error.message}
            self.record(Outcome.DENIED)
            return
        unknown = "ENOSPC" if is_disk_full(error) else "EINTERNAL"
        code = error.code if isinstance(error, DeskhandError) else unknown
        more: dict[str, Any] | None = {}
        if code in _LIMIT_CODES:
            kind = f"{code} {self.action.name} {self.actor.team_id}"
            more = sampling.admit(kind, self.actor.name, _LIMIT_EVENTS_PER_MINUTE)
        if more is not None:
            self.detail = self.detail | {"code": code} | more
            self.record(Outcome.DENIED if code == "EACCES" else Outcome.ERROR)

    def deny(self, code: str, message: str) -> NoReturn:
        """Records a denial and raises it. Inside `operation`, raising `Denied` is enough."""
        self.record_failure(error := Denied(code, message))
        raise error

    def check(self) -> None:
        actor, action = self.actor, self.action
        if self.workspace and not actor.sees(self.workspace):
            hidden, self.workspace = self.workspace, None
            self.deny("ENOENT", _no_workspace(hidden.name))
        if not (any if action.either else all)(map(actor.has, action.scopes)):
            needed = (" or " if action.either else " and ").join(action.scopes)
            self.deny("EACCES", f"{action.name} needs the scope {needed}.")
        if action.team_wide and actor.workspace_id:
            message = f"A token that is limited to one workspace cannot do {action.name}."
            self.deny("EACCES", message)

    def check_again(self) -> None:
        """Raises `Denied` if access has been withdrawn during a long operation."""
        for token in Token.objects.filter(pk=self.actor.token_id or 0):
            if token.why_work_ends:
                raise Denied("EAUTH", f"The token is {token.why_work_ends}.")
        if self.actor.member_id:
            rows = Member.objects.filter(pk=self.actor.member_id, user__is_active=True)
            if not any(ROLE_SCOPES[member.role] >= self.actor.scopes for member in rows):
                raise Denied("EACCES", "Your role in the team has changed.")
        if self.workspace and not Workspace.objects.filter(pk=self.workspace.pk, deleted_at=None):
            raise Denied("ENOENT", _no_workspace(self.workspace.name))


@contextmanager
def gate(
    actor: Actor,
    action: Action,
    workspace: Workspace | None = None,
    target: str = "",
    execution: str = "",
) -> Iterator[Operation]:
    """Checks permission, and turns any failure in the block into an audited DeskhandError."""
    entry = Operation(actor, action, workspace, target, execution)
    entry.check()
    token = _recorded_errors.set([])
    try:
        yield entry
    except Exception as failure:
        error = as_deskhand_error(failure)
        if failure not in _recorded_errors.get():
            entry.record_failure(error)
        raise error from None
    finally:
        _recorded_errors.reset(token)


@contextmanager
def operation(
    actor: Actor,
    action: Action,
    workspace: Workspace | None = None,
    target: str | bytes = "",
    execution: str = "",
) -> Iterator[Operation]:
    """Runs the block if the actor may, and writes one event for how it ends."""
    named = paths.absolute(target) if isinstance(target, bytes) else target
    current = Operation(actor, action, workspace, named, execution)
    current.check()
    try:
        with transaction.atomic() if action.atomic else nullcontext():
            yield current
            if not current.is_recorded:
                current.record()
    except Exception as error:
        current.record_failure(error)
        raise


def find_workspace(actor: Actor, action: Action, name: str) -> Workspace:
    """A workspace that does not exist and one that the actor may not see look the same."""
    living: dict[str, Any] = {"team_id": actor.team_id, "deleted_at": None, "name": name}
    found = prepared.select(Workspace, **living) if NAME.match(name) else []
    if not found:
        Operation(actor, action, target=name).deny("ENOENT", _no_workspace(name))
    if not actor.sees(workspace := found[0]):
        Operation(actor, action, workspace).deny("ENOENT", _no_workspace(name))
    if action.needs_files:
        placement.fetch(workspace)
    return workspace


def _no_workspace(name: str) -> str:
    return f"There is no workspace named {name[:100]}."
