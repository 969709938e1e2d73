"""Reading a source into its mount, as one revision or not at all."""

import tempfile
from contextlib import closing
from pathlib import Path

from django.db import transaction
from django.utils import timezone

from computerd.gateway import Caller
from mounts import state, write_back
from mounts.contents import Contents
from mounts.models import Kind, Mode, Mount
from mounts.sources import Item, folders, skills, storage
from primitives import paths
from primitives.errors import DeskhandError
from sharing import hosting
from workspaces import mounting
from workspaces.access import Action, Actor, Operation
from workspaces.models import Workspace
from workspaces.services.revisions import audit_revisions
from workspaces.store import Author, Store
from workspaces.store.archives.formats import read_members
from workspaces.stores import open_store

_LOAD = Action(write_back.LOAD, ())
_LONGEST_BACKOFF_SECONDS = 30


def on_first_use(actor: str, workspace: Workspace, path: str) -> None:
    with state.locked(workspace):
        for mount in workspace.mounts.filter(path=path, loaded_at=None):
            if mount.error and state.is_backing_off(mount):
                raise DeskhandError(mount.error["code"], mount.error["message"], mount.top)
            load(actor, mount)
        workspace.refresh_from_db(fields=["mounted", "unloaded"])
        if path in workspace.unloaded:  # A load died just before its end.
            _finish_load(workspace)


def load(actor: str, mount: Mount) -> None:
    """Call it inside `state.locked`, after writing back any changes."""
    workspace = mount.workspace
    detail = {"mount": mount.pk, "source_name": mount.source and mount.source.name}
    with open_store(workspace) as store:
        try:
            _load(store, mount, Author(actor, _LOAD.name, mount.top, detail=detail))
        except DeskhandError as cause:
            code = cause.code if cause.code in ("EDQUOT", "EFBIG", "EBUSY") else "EUNAVAILABLE"
            message = f"The mount at {mount} could not be loaded. {cause.message}"
            if mount.source and mount.source.kind == Kind.GIT:  # Its URL is for operators.
                message = message.replace(mount.source.location.rstrip("/"), mount.source.name)
            error = DeskhandError(code, message, mount.top)
            state.record_failure(mount, error, _LONGEST_BACKOFF_SECONDS)
            op = Operation(Actor(actor, workspace.team_id), _LOAD, workspace, str(mount))
            op.detail = detail
            op.record_failure(DeskhandError(cause.code, message))
            raise error from cause
        audit_revisions(workspace, store)


def _load(store: Store, mount: Mount, author: Author) -> None:
    since = store.head().number
    with closing(store.staging()) as staging:
        contents = Contents(staging, mount.top)
        version = _read(mount, contents, author.actor)
        if version:
            author.detail["version"] = version
        with store.db.transaction():
            store.require_unpurged(since)
            if mount.writes_back and write_back.changes(store, mount, store.tree()):
                raise DeskhandError("EBUSY", "Its files were changed meanwhile. Try again.")
            made = contents.commit(store, author, keeps_modes=mount.mode == Mode.READ_WRITE)
            head = store.tree().number
    with transaction.atomic():
        state.save(
            mount,
            loaded_at=timezone.now(),
            first_revision=head if mount.first_revision is None else mount.first_revision,
            revision=made or mount.revision or head,
            cursor=head,
            version=version,
            skipped=contents.skipped,
            **state.RECOVERED,
        )
        is_first = mount.path in mount.workspace.unloaded
        state.summarise(mount.workspace, loading=mount.path if is_first else None)
    _finish_load(mount.workspace)


def _finish_load(workspace: Workspace) -> None:
    """The order matters, or a writer could stop waiting and still find the mount read-only."""
    mounting.announce(workspace)
    state.summarise(workspace)


def _read(mount: Mount, contents: Contents, actor: str) -> str:
    """Stages the source's files, and returns its version if it has one."""
    source, workspace = mount.source, mount.workspace
    if source is None:
        contents.read(skills.items())
        return skills.version()
    if source.kind == Kind.FOLDER:
        contents.read(folders.Folder(Path("/"), paths.raw(source.location)).items())
        return ""
    if source.kind == Kind.STORAGE:
        for item in storage.opened(source.location).items():
            if reason := storage.why_unfit(source.location, item.name):
                contents.skip(item.name, reason)
            else:
                contents.read([item])
        return ""
    with folders.host_errors(), tempfile.TemporaryFile(dir=workspace.folder) as file:
        caller, most = Caller(workspace.id.hex, "default", actor), workspace.limits.workspace_bytes
        commit = hosting.export(source.location, source.ref, caller, most, file)
        file.seek(0)
        contents.read(
            Item(m.name, m.kind, m.mtime_ns, m.size, m.pieces, m.target, bool(m.mode & 0o100))
            for m in read_members(file)
        )
    return commit


def renew_skills() -> None:
    """After an upgrade, each workspace loads the new skills when it next uses them."""
    old = Mount.objects.filter(source=None).exclude(loaded_at=None)
    for mount in old.exclude(version=skills.version()).select_related("workspace"):
        with transaction.atomic():
            state.save(mount, loaded_at=None)
            state.summarise(mount.workspace)
