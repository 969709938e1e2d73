"""Where a request is to be served. Nothing is checked here: the node that serves it does that."""

import os
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote
from uuid import UUID

from django.conf import settings

from cluster import homes, nodes, usage_locks
from cluster.models import Node
from workspaces.api.endpoint import bearer_secret
from workspaces.models import Workspace
from workspaces.services import tokens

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


@dataclass
class Place:
    """With no node, it is this one."""

    node: Node | None = None
    workspace: Workspace | None = None
    visit: int | None = None

    @property
    def is_closed(self) -> bool:
        return bool(self.workspace and not self.node and self.visit is None)

    def leave(self) -> None:
        if self.visit is not None:
            os.close(self.visit)


def route_of(scope: dict[str, Any]) -> re.Match[str] | None:
    found = _ROUTES.match(unquote(scope["raw_path"].decode("latin-1")))
    return None if found and found["new"] and scope["method"] != "POST" else found


def _workspace(route: re.Match[str], headers: dict[bytes, bytes]) -> Workspace | None:
    rows = Workspace.objects.only("home", "epoch", "team_id", "name")
    living = rows.filter(deleted_at=None)
    login = headers.get(b"authorization", b"").decode("latin-1")
    has_session = settings.SESSION_COOKIE_NAME.encode() in headers.get(b"cookie", b"")
    if route["name"]:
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


def find(route: re.Match[str], headers: dict[bytes, bytes], *, may_place: bool) -> Place:
    """A request from another node may not be sent on, so it places nothing."""
    if route["new"]:
        node = nodes.least_loaded(Node.objects.alive()) if may_place else None
        return Place(None if node and node.id == settings.NODE_ID else node)
    while workspace := _workspace(route, headers):
        if may_place and (node := homes.find(workspace)):
            return Place(node, workspace)
        if not homes.is_here(workspace):
            return Place(None, workspace)
        place = Place(None, workspace, usage_locks.enter(workspace))
        # It may have left between the query and the visit.
        if (
            workspace.folder.exists()
            or Workspace.objects.filter(pk=workspace.pk, epoch=workspace.epoch).exists()
        ):
            return place
        place.leave()
    return Place()


def has_lost(place: Place) -> bool:
    """Whether that node can no longer do what it was asked to."""
    assert place.node
    if Node.objects.alive().filter(pk=place.node.pk).exists():
        return False
    for workspace in Workspace.objects.filter(pk=place.workspace.pk) if place.workspace else ():
        home = homes.find(workspace)
        return home != place.node
    return True
