"""E2B's snapshots, which are templates."""

import secrets

from django.db.models import QuerySet

from execution.services import templates
from primitives.errors import DeskhandError
from toolkit.e2b.models import Sandbox, Snapshot
from toolkit.e2b.services import sandboxes
from workspaces.access import Actor
from workspaces.models import NAME


def _of_team(actor: Actor) -> QuerySet[Snapshot]:
    return Snapshot.objects.filter(template__team=actor.team_id)


def save(actor: Actor, sandbox: Sandbox, name: str | None) -> Snapshot:
    name = name or f"snapshot-{secrets.token_hex(6)}"
    if name in sandboxes.STANDARD_TEMPLATES:
        message = f"New sandboxes would all start from a snapshot named {name}. Choose another."
        raise DeskhandError("EINVAL", message)
    sandboxes.commit_work(actor, sandbox)
    replaces = _of_team(actor).filter(template__name=name).exists()
    template = templates.save(actor, sandbox.workspace, name, replaces)
    return Snapshot.objects.get_or_create(template=template, sandbox=sandbox.name)[0]


def list_snapshots(actor: Actor) -> QuerySet[Snapshot]:
    rows = Snapshot.objects.filter(template__in=templates.list_templates(actor).values("pk"))
    return rows.select_related("template").defer("template__log")


def delete(actor: Actor, name: str) -> None:
    if not (NAME.match(name) and _of_team(actor).filter(template__name=name).exists()):
        templates.find(actor.team_id, name)
        message = f"The template {name} is no snapshot. Use `deskhand template delete`."
        raise DeskhandError("EINVAL", message)
    templates.delete(actor, name)
