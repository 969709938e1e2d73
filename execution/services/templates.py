"""Templates: a workspace's files and system files under a name, to start others from."""

import json
from contextlib import suppress
from pathlib import Path
from uuid import UUID

from django.db.models import F, QuerySet, Sum

from execution.models import Blob, SystemFiles, Template
from execution.services import containers, executions
from execution.system import blobs, stacks, template_contents
from primitives.errors import DeskhandError
from primitives.output import STREAMS, OutputReader, tail_start
from workspaces.access import Action, Actor, operation
from workspaces.errors import name_taken, unique_name
from workspaces.models import NAME, Scope, Workspace
from workspaces.placement import placement, remote
from workspaces.quotas import storage
from workspaces.store import Author, fork

SAVE = Action("template.save", (Scope.MANAGE,), team_wide=True, needs_files=False)
LIST = Action("template.list", (Scope.READ, Scope.MANAGE), either=True, team_wide=True)
READ = Action("template.read", (Scope.READ, Scope.MANAGE), either=True, team_wide=True)
DELETE = Action("template.delete", (Scope.MANAGE,), team_wide=True, atomic=True)

_LOG_BYTES = 1 << 20
_LISTED = 1000
_SHORTEST_SECRET = 6


def find(team_id: UUID, name: str) -> Template:
    for template in Template.objects.filter(team=team_id, name=name) if NAME.match(name) else ():
        return template
    raise DeskhandError("ENOENT", f"There is no template named {name[:100]}.")


def list_templates(actor: Actor) -> QuerySet[Template]:
    with operation(actor, LIST):
        return Template.objects.filter(team=actor.team_id).defer("log")


def read(actor: Actor, name: str) -> Template:
    with operation(actor, READ, target=name):
        return find(actor.team_id, name)


def delete(actor: Actor, name: str) -> None:
    """Workspaces that were made from it keep their files and its layer."""
    with operation(actor, DELETE, target=name):
        find(actor.team_id, name).delete()


def bytes_of_team(team_id: UUID) -> int:
    rows = Template.objects.filter(team=team_id)
    return int(rows.aggregate(total=Sum(F("size") + F("system_bytes"), default=0))["total"])


def save(
    actor: Actor, workspace: Workspace, name: str, replace: bool = False, log_of: str | None = None
) -> Template:
    """`log_of` names the execution that built it."""
    placement.call_at_home(workspace, _save, actor, workspace, name, replace, log_of)
    return find(actor.team_id, name)


@remote("template.save")
def _save(actor: Actor, workspace: Workspace, name: str, replace: bool, log_of: str | None) -> None:
    with operation(actor, SAVE, workspace, name) as op:
        same_name = Template.objects.filter(team=actor.team_id, name=name)
        if not replace and same_name.exists():
            raise name_taken("template", name)
        made = Template(team_id=actor.team_id, name=name, created_by=actor.name)
        made.source, made.local_paths = workspace.name, workspace.local_paths
        made.log = _log(actor, workspace, log_of) if log_of else ""
        backend = containers.usual_backend(workspace)
        left_out = template_contents.add_system_files(made, workspace, backend) if backend else []
        left_out += template_contents.add_files(made, workspace, op.author(b""))
        made.left_out_json = json.dumps(sorted(left_out)[:_LISTED])
        with unique_name("template", name):
            was_replaced = bool(replace and same_name.delete()[0])
            storage.take_room(actor.team_id, made.size + made.system_bytes)
            blobs.take_into_use([pk.hex for pk in (made.files_id, made.layer_id) if pk])
            made.save()
            op.detail = {"replaced": was_replaced, "left_out": len(left_out)}
            op.record()
        op.is_recorded = True
    if made.layer_id:
        with suppress(DeskhandError):  # The first workspace would otherwise wait for this.
            options = containers.container_named(workspace, made.backend).chosen_options()
            stacks.prepare(made.image, [made.layer_id.hex], options)


def _log(actor: Actor, workspace: Workspace, name: str) -> str:
    path = executions.open_output(actor, workspace, name).output_path
    records = OutputReader(path, tail_start(path, _LOG_BYTES)[0]).records()
    text = b"".join(one.data for one in records if one.stream in STREAMS).decode(errors="replace")
    for variable, value in sorted(workspace.readable_env.items(), key=lambda pair: -len(pair[1])):
        if len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, f"${variable}")
    return text.replace("\0", "")


class Starter:
    """It gives a new workspace what a template has. `workspaces.hooks` describes its use."""

    def __init__(self, team_id: UUID, name: str) -> None:
        self._template = find(team_id, name)
        self.size: int = self._template.size
        self.local_paths: list[str] = self._template.local_paths

    def make_store(self, path: Path, author: Author) -> None:
        key = Blob.objects.values_list("key", flat=True).get(pk=self._template.files_id)
        with blobs.opened(key) as file:
            fork.from_copy(file, path, author)

    def add_system_files(self, workspace: Workspace) -> None:
        if layer_id := (template := self._template).layer_id:
            blobs.take_into_use([layer_id.hex])
            row = SystemFiles(workspace=workspace, backend=template.backend, image=template.image)
            row.layers, row.shared = [layer_id.hex], 1
            row.save()
