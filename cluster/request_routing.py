"""Finding the node that is to serve a request. Permission is checked there, and not here."""

import os
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote
from uuid import UUID

from django.conf import settings

from cluster import homes, nodes, usage_locks
from cluster.models import Node
from sharing.services import previews
from toolkit.e2b.addresses import Address, address_of
from toolkit.e2b.services import credentials
from workspaces.api.endpoint import bearer_secret
from workspaces.models import Workspace
from workspaces.services import tokens

Route = re.Match[str] | Address

_NAME = r"[\w.-]{1,64}"
_ROUTES = re.compile(
    rf"/(?:api/v1/workspaces|mcp)/(?P<name>{_NAME})(?:/|\Z)"
    rf"|/teams/(?P<team>{_NAME})/workspaces/(?P<page>{_NAME})(?:/|\Z)"
    r"|/git/(?P<git>[0-9a-f]{32})/"
    r"|/admin/workspaces/workspace/(?P<row>[0-9a-f]{8}(?:-?[0-9a-f]{4}){4}[0-9a-f]{8})/"
    r"|/admin/execution/execution/(?P<execution>[0-9]{1,18})/"
    rf"|(?P<new>/api/v1/workspaces/*|/teams/{_NAME}/new|/admin/workspaces/workspace/add/)\Z",
    re.ASCII,
)
_PREVIEW = re.compile(r"(?P<preview>.+)")


@dataclass
class Destination:
    """A `node` of None means this one, which holds `usage_lock` while it serves the request."""

    node: Node | None = None
    workspace: Workspace | None = None
    usage_lock: int | None = None

    @property
    def must_wait(self) -> bool:
        """Says whether the workspace is being evicted, or has yet to get a home."""
        return bool(self.workspace and not self.node and self.usage_lock is None)

    @property
    def epoch(self) -> int | None:
        return self.workspace.epoch if self.workspace else None

    def close(self) -> None:
        if self.usage_lock is not None:
            os.close(self.usage_lock)


def route_of(scope: dict[str, Any]) -> Route | None:
    if label := previews.label_of(scope):
        return _PREVIEW.match(label)
    if e2b := address_of(scope):
        return e2b
    found = _ROUTES.match(unquote(scope["raw_path"].decode("latin-1")))
    return None if found and found["new"] and scope.get("method") != "POST" else found


def _workspace(route: Route, headers: dict[bytes, bytes]) -> Workspace | None:
    rows = Workspace.objects.only("home", "epoch", "team_id", "name")
    living = rows.filter(deleted_at=None)
    login = headers.get(b"authorization", b"").decode("latin-1")
    has_session = settings.SESSION_COOKIE_NAME.encode() in headers.get(b"cookie", b"")
    if isinstance(route, Address):
        sandbox = credentials.sandbox_at(route)
        rows = living.filter(pk=sandbox.workspace_id) if sandbox else living.none()
    elif route.re is _PREVIEW:
        rows = living.filter(previews__pk=previews.id_in(route["preview"]))
    elif route["name"]:
        rows = living.filter(
            team__tokens__digest=tokens.digest(bearer_secret(login)), name=route["name"]
        )
    elif route["git"] and login:
        rows = living.filter(pk=UUID(route["git"]))
    elif route["page"] and has_session:
        rows = living.filter(team__name=route["team"], name=route["page"])
    elif route["row"] and has_session:
        rows = living.filter(pk=UUID(route["row"]))
    elif route["execution"] and has_session:
        rows = rows.filter(executions__pk=int(route["execution"]))
    else:
        return None
    return next(iter(rows), None)


def find(route: Route, headers: dict[bytes, bytes], *, may_assign: bool) -> Destination:
    """Only with `may_assign` does it choose a node, since a forwarded request is not sent on."""
    if route.makes_sandbox if isinstance(route, Address) else route.groupdict().get("new"):
        node = nodes.least_loaded(Node.objects.alive()) if may_assign else None
        return Destination(None if node and node.id == settings.NODE_ID else node)
    while workspace := _workspace(route, headers):
        if may_assign and (node := homes.find(workspace)):
            return Destination(node, workspace)
        if not homes.is_here(workspace):
            return Destination(None, workspace)
        destination = Destination(None, workspace, usage_locks.acquire(workspace))
        # The workspace may have been evicted between the query and the lock.
        unmoved = {"pk": workspace.pk, "epoch": workspace.epoch}
        if workspace.folder.exists() or Workspace.objects.filter(**unmoved).exists():
            return destination
        destination.close()
    return Destination()


def has_failed_over(destination: Destination) -> bool:
    """Says whether the node can no longer do what it was asked to."""
    node, asked = destination.node, destination.workspace
    assert node
    if Node.objects.alive().filter(pk=node.pk).exists():
        return False
    workspace = asked and Workspace.objects.filter(pk=asked.pk).first()
    return not workspace or homes.find(workspace) != node
