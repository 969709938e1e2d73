"""What the apps below ask of this one. `workspaces.hooks` describes each call."""

from functools import partial

from django.db import transaction
from django.db.models import Min

from mounts import attaching, contents, loading, state
from mounts.models import SKILLS_PATH, Mode, Mount
from primitives import paths
from primitives.errors import DeskhandError
from workspaces import hooks
from workspaces.models import Workspace
from workspaces.store import RevisionTree


class Hooks(hooks.Mounts):
    load = staticmethod(loading.on_first_use)

    def check_skills(self, workspace: Workspace) -> None:
        attaching.check_mount_point(workspace, paths.raw(SKILLS_PATH))

    def follow_skills(self, actor: str, workspace: Workspace) -> None:
        mount = workspace.mounts.filter(source=None).first()
        if workspace.skills and not mount:
            attaching.attach(actor, workspace, paths.raw(SKILLS_PATH), None)
        elif mount and not workspace.skills:
            attaching.forget(mount, workspace)
            transaction.on_commit(partial(_remove_skills, actor, workspace, mount.top))

    def inherit(self, source: Workspace, tree: RevisionTree, fork: Workspace) -> None:
        """A fork's mounts are read-only: an experiment must not write to what its origin uses."""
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


def _remove_skills(actor: str, workspace: Workspace, top: bytes) -> None:
    with state.locked(workspace):
        workspace.refresh_from_db(fields=["mounted", "unloaded"])
        if not workspace.limits.mounts.holding(top):  # They may have been turned on again.
            attaching.remove_files(actor, workspace, top)
