"""Mount sources, which an operator offers to a team's workspaces."""

from functools import partial

from django.db import transaction
from django.db.models import QuerySet
from django.forms import model_to_dict

from egress import urls
from mounts import attaching
from mounts.models import Kind, Source
from mounts.sources import folders, storage
from primitives.errors import DeskhandError
from workspaces import mounting
from workspaces.access import Action, Actor, operation
from workspaces.errors import unique_name
from workspaces.models import NAME, Scope, Workspace

LIST = Action("mount_source.list", (Scope.MANAGE, Scope.OPERATOR), either=True)
READ = Action("mount_source.read", (Scope.MANAGE, Scope.OPERATOR), either=True)
CREATE = Action("mount_source.create", (Scope.OPERATOR,), team_wide=True, atomic=True)
DELETE = Action("mount_source.delete", (Scope.OPERATOR,), team_wide=True, atomic=True)
DEFINITION = ("kind", "location", "ref", "writable")


def find(actor: Actor, name: str, *, locked: bool = False) -> Source:
    rows = Source.objects.select_for_update() if locked else Source.objects.all()
    for source in rows.filter(team_id=actor.team_id, name=name) if NAME.match(name) else ():
        return source
    raise DeskhandError("ENOENT", f"There is no mount source named {name[:100]}.")


def list_sources(actor: Actor) -> QuerySet[Source]:
    with operation(actor, LIST):
        return Source.objects.filter(team_id=actor.team_id)


def read(actor: Actor, name: str) -> Source:
    with operation(actor, READ, target=name):
        return find(actor, name)


def checked_location(kind: str, location: str, ref: str = "", writable: bool = False) -> str:
    if ref and kind != Kind.GIT:
        raise DeskhandError("EINVAL", "ref: Only a git source has one.")
    if writable and kind != Kind.STORAGE:
        raise DeskhandError("EINVAL", "writable: Only storage can be written back to.")
    if kind == Kind.STORAGE:
        return storage.checked(location)
    if kind == Kind.FOLDER:
        return folders.checked(location)
    try:
        has_query = bool(urls.parse(location).query)
    except ValueError as error:
        raise DeskhandError("EINVAL", f"location: {error}") from None
    if has_query:
        raise DeskhandError("EINVAL", "location: A git URL has no query.")
    return location


def create(
    actor: Actor, name: str, kind: str, location: str, ref: str = "", writable: bool = False
) -> Source:
    with operation(actor, CREATE, target=name) as op:
        source = Source(team_id=actor.team_id, name=name, kind=kind, ref=ref, writable=writable)
        source.location = checked_location(kind, location, ref, writable)
        with unique_name("mount source", name):
            source.save()
        if kind == Kind.STORAGE:
            storage.prepare(source.location)
        op.detail = {"after": model_to_dict(source, DEFINITION)}
    return source


def users(source: Source) -> QuerySet[Workspace]:
    return Workspace.objects.filter(mounts__source=source, deleted_at=None).distinct()


def delete(actor: Actor, name: str) -> None:
    """A deleted workspace that had mounted it keeps what was loaded, as files of its own."""
    with operation(actor, DELETE, target=name) as op:
        source = find(actor, name, locked=True)
        if using := [workspace.name for workspace in users(source).order_by("name")[:10]]:
            raise DeskhandError("EBUSY", f"It is mounted in {', '.join(using)}. Unmount it first.")
        for mount in source.mounts.select_related("workspace"):
            attaching.forget(mount, mount.workspace)
            transaction.on_commit(partial(mounting.announce, mount.workspace), robust=True)
        op.detail = {"before": model_to_dict(source, DEFINITION)}
        source.delete()
