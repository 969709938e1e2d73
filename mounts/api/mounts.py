"""The routes for a workspace's mounts."""

from typing import Any

from rest_framework import serializers

from deskhand import records
from mounts.models import Mode, Mount
from mounts.services import mounts
from primitives import paths
from workspaces.api.endpoint import Call, Endpoint, Json, W, route
from workspaces.api.parsing import Query, StrictFields, Text, WorkspacePath, one_of
from workspaces.api.replies import render
from workspaces.api.workspaces import figures

_MOUNT = W + "/mounts/(?P<mount>[0-9]{1,18})"
_PATH_BYTES = 1024


class MountFields(StrictFields):
    path = WorkspacePath(help_text="It must be missing, or an empty directory.")
    source = Text(max_length=64, help_text="The name of a mount source.")  # type: ignore[assignment]
    mode = one_of(*Mode.values, required=False)

    def validate_path(self, path: bytes) -> bytes:
        if not paths.plain(path) or b".." in paths.parts(path):
            raise serializers.ValidationError("Give a path below /workspace, without .. in it.")
        if len(path) > _PATH_BYTES or not paths.text(path).isprintable():
            raise serializers.ValidationError(f"Give up to {_PATH_BYTES} bytes of printable text.")
        return path


class UnmountQuery(Query):
    force = serializers.BooleanField(
        default=False, help_text="Give up the changes that cannot be written back."
    )


def _fields(mount: Mount) -> dict[str, Any]:
    return vars(mount) | {
        "path": str(mount),
        "source": mount.source and mount.source.name,
        "state": mount.state,
        "version": mount.version or None,
        "pending": len(mount.pending),
        "skipped": [{"path": path, "reason": why} for path, why in mount.skipped.items()],
    }


def _render(mount: Mount) -> dict[str, Any]:
    return render(records.Mount, _fields(mount))


def _changed(mount: Mount) -> Json:
    return render(records.ChangedMount, _fields(mount) | figures(mount.workspace))


class Mounts(Endpoint, path=W + "/mounts"):
    @route(mounts.LIST, "List mounts", lists=records.Mount)
    def get(self, call: Call) -> Json:
        rows = mounts.list_mounts(call.actor, call.workspace)
        return call.page_of_rows(rows, "path", _render)

    @route(mounts.CREATE, "Mount a source", body=MountFields, replies={201: records.ChangedMount})
    def post(self, call: Call) -> Json:
        """Its contents are loaded on first use."""
        return _changed(mounts.create(call.actor, call.workspace, **call.body))


class OneMount(Endpoint, path=_MOUNT):
    @route(mounts.READ, "Show a mount", replies={200: records.Mount})
    def get(self, call: Call, mount: str) -> Json:
        return _render(mounts.read(call.actor, call.workspace, int(mount)))

    @route(mounts.DELETE, "Unmount", query=UnmountQuery)
    def delete(self, call: Call, mount: str) -> None:
        """Its files leave the workspace. Nothing is deleted from the source."""
        mounts.delete(call.actor, call.workspace, int(mount), **call.query)


class Refresh(Endpoint, path=_MOUNT + "/refresh"):
    @route(mounts.REFRESH, "Load a mount again", replies={200: records.ChangedMount})
    def post(self, call: Call, mount: str) -> Json:
        """A read-write mount is written back first."""
        return _changed(mounts.refresh(call.actor, call.workspace, int(mount)))
