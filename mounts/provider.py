"""What workspaces ask of this app, as `workspaces.mounting.Provider` describes it."""

from functools import partial

from django.db import transaction
from django.db.models import Min

from mounts import attaching, contents, loading, state
from mounts.models import SKILLS_PATH, Mode, Mount
from mounts.sources import skills
from primitives import paths
from primitives.errors import DeskhandError
from workspaces.access import Actor
from workspaces.models import Workspace
from workspaces.store import RevisionTree


class Provider:
    def load(self, actor: str, workspace: Workspace, path: str) -> None:
        loading.on_first_use(actor, workspace, path)

    def check_skills(self, workspace: Workspace) -> None:
        attaching.check_place(workspace, paths.raw(SKILLS_PATH))

    def follow_skills(self, actor: Actor, workspace: Workspace) -> None:
        mount = workspace.mounts.filter(source=None).first()
        if workspace.skills and not mount:
            attaching.attach(actor.name, workspace, paths.raw(SKILLS_PATH), None)
        elif mount and not workspace.skills:
            attaching.forget(mount, workspace)
            transaction.on_commit(partial(_clear, actor.name, workspace, mount.top))

    def inherit(self, source: Workspace, tree: RevisionTree, fork: Workspace) -> None:
        """All become read-only: an experiment must not write to what its origin uses."""
        for mount in source.mounts.order_by("pk"):
            copy = Mount(workspace=fork, source_id=mount.source_id, path=mount.path)
            if mount.first_revision is not None and tree.number >= mount.first_revision:
                copy.loaded_at, copy.first_revision, copy.revision = mount.loaded_at, 1, 1
                copy.version = mount.version if tree.number >= (mount.revision or 0) else ""
            else:
                try:
                    contents.check_vacant(tree, mount.top)
                except DeskhandError:
                    continue  # At that revision, the path held files of the workspace's own.
            copy.save()
            fork.skills |= mount.source_id is None
        fork.save(update_fields=["skills"])
        state.summarise(fork)

    def oldest_needed(self, workspace: Workspace) -> int | None:
        writing = workspace.mounts.filter(mode=Mode.READ_WRITE).exclude(loaded_at=None)
        oldest: int | None = writing.aggregate(oldest=Min("cursor"))["oldest"]
        return oldest


def _clear(actor: str, workspace: Workspace, top: bytes) -> None:
    with state.alone(workspace):
        workspace.refresh_from_db(fields=["mounted", "unloaded"])
        if not workspace.limits.mounts.holding(top):  # Unless they were turned on again.
            attaching.clear(actor, workspace, top)


def renew_skills() -> None:
    """After an upgrade, each workspace loads the new ones when it next uses them."""
    old = Mount.objects.filter(source=None).exclude(loaded_at=None)
    for mount in old.exclude(version=skills.version()).select_related("workspace"):
        with transaction.atomic():
            state.save(mount, loaded_at=None)
            state.summarise(mount.workspace)
