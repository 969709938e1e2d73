"""Who may do what. Every service passes through `operation`, which gates it and audits it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import transaction

from audit import chain, prepared
from audit.models import Outcome
from primitives import paths
from primitives.errors import DeskhandError, is_disk_full
from workspaces.models import NAME, ROLE_SCOPES, Member, Scope, Token, Workspace
from workspaces.services import refusals
from workspaces.store import Author

# A client at a limit tends to try again at once, so past a rate these are only counted.
_AT_A_LIMIT = ("EAGAIN", "EDQUOT")
_AT_A_LIMIT_A_MINUTE = 30


@dataclass(frozen=True)
class Actor:
    name: str
    team_id: UUID
    scopes: frozenset[str] = frozenset(Scope.values)
    workspace_id: UUID | None = None  # Set for a token that is limited to one workspace.
    expires_at: datetime | None = None
    token_id: int | None = None
    member_id: int | None = None
    parent: str = ""  # The Code Mode execution through which it acts.
    has_place: bool = False  # An execution that it starts runs in that one's place.

    def as_json(self) -> dict[str, Any]:
        """Enough for a worker to act for it."""
        fields = {"name": self.name, "token_id": self.token_id, "member_id": self.member_id}
        return fields | {"team_id": str(self.team_id), "scopes": sorted(self.scopes)}

    @classmethod
    def of_json(cls, fields: dict[str, Any], workspace: Workspace) -> "Actor":
        typed = {"team_id": UUID(fields["team_id"]), "scopes": frozenset(fields["scopes"])}
        return cls(**fields | typed, workspace_id=workspace.id)

    @property
    def lineage(self) -> dict[str, str]:
        """For the detail of its revisions and events."""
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
    team_wide: bool = False  # Not for a token that is limited to one workspace.
    atomic: bool = False  # Changes the control database, in one transaction with its event.
    stops: bool = False  # It ends something that may be running away, so no request rate holds.
    needs_files: bool = True  # Otherwise a workspace is not fetched from its replica for it.


# Each is called before a request's work on a workspace.
preparers: list[Callable[[Workspace], None]] = []


@dataclass
class Operation:
    actor: Actor
    action: Action
    workspace: Workspace | None = None
    target: str = ""
    execution: str = ""
    detail: dict[str, Any] = field(default_factory=dict)
    is_recorded: bool = False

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
        """Once for each error, however many layers it passes. Messages may quote input, so
        only the code is kept."""
        if getattr(error, "is_audited", False):
            return
        unknown = "ENOSPC" if is_disk_full(error) else "EINTERNAL"
        code = error.code if isinstance(error, DeskhandError) else unknown
        more: dict[str, Any] | None = {}
        if code in _AT_A_LIMIT:
            kind = f"{code} {self.action.name} {self.actor.team_id}"
            more = refusals.admit(kind, self.actor.name, _AT_A_LIMIT_A_MINUTE)
        if more is not None:
            self.detail = self.detail | {"code": code} | more
            self.record(Outcome.DENIED if code == "EACCES" else Outcome.ERROR)
        error.is_audited = True  # type: ignore[attr-defined]

    def deny(self, error: DeskhandError) -> DeskhandError:
        self.detail = {"code": error.code, "reason": error.message}
        self.record(Outcome.DENIED)
        error.is_audited = True  # type: ignore[attr-defined]
        return error

    def check(self) -> None:
        actor, action = self.actor, self.action
        if self.workspace and not actor.sees(self.workspace):
            hidden, self.workspace = self.workspace, None
            raise self.deny(_no_workspace(hidden.name))
        if not (any if action.either else all)(map(actor.has, action.scopes)):
            needed = (" or " if action.either else " and ").join(action.scopes)
            raise self.deny(DeskhandError("EACCES", f"{action.name} needs the scope {needed}."))
        if action.team_wide and actor.workspace_id:
            message = f"A token that is limited to one workspace cannot do {action.name}."
            raise self.deny(DeskhandError("EACCES", message))

    def check_again(self) -> None:
        """For an operation whose length the caller decides."""
        for token in Token.objects.filter(pk=self.actor.token_id or 0):
            if token.why_work_ends:
                raise self.deny(DeskhandError("EAUTH", f"The token is {token.why_work_ends}."))
        if self.actor.member_id:
            rows = Member.objects.filter(pk=self.actor.member_id, user__is_active=True)
            if not any(ROLE_SCOPES[member.role] >= self.actor.scopes for member in rows):
                raise self.deny(DeskhandError("EACCES", "Your role in the team has changed."))
        if self.workspace and not Workspace.objects.filter(pk=self.workspace.pk, deleted_at=None):
            raise self.deny(_no_workspace(self.workspace.name))


@contextmanager
def operation(
    actor: Actor,
    action: Action,
    workspace: Workspace | None = None,
    target: str | bytes = "",
    execution: str = "",
) -> Iterator[Operation]:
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
    """One that does not exist and one that the actor may not see look the same."""
    living: dict[str, Any] = {"team_id": actor.team_id, "deleted_at": None, "name": name}
    for workspace in prepared.select(Workspace, **living) if NAME.match(name) else ():
        if actor.sees(workspace):
            for prepare in preparers if action.needs_files else ():
                prepare(workspace)
            return workspace
        raise Operation(actor, action, workspace).deny(_no_workspace(name))
    raise Operation(actor, action, target=name).deny(_no_workspace(name))


def _no_workspace(name: str) -> DeskhandError:
    return DeskhandError("ENOENT", f"There is no workspace named {name[:100]}.")
