"""W/git"""

import copy
import shlex
from dataclasses import replace
from typing import Any

from django.conf import settings
from django.http import HttpResponse
from rest_framework import serializers

from execution.api import following
from execution.api.replies import ExecutionReply
from execution.models import Commit, Execution
from execution.requests import Request
from execution.services import executions
from primitives.errors import DeskhandError
from workspaces.access import Action, Actor, operation
from workspaces.api.endpoint import Call, Endpoint, route
from workspaces.api.parsing import Bytes, Environment, StrictFields, Text, WorkspacePath
from workspaces.models import Scope, Workspace

RUN = Action("git.run", (Scope.WRITE,))


def command(argv: list[str]) -> str:
    source = shlex.join(["git", *argv[argv[:1] == ["git"] :]])
    if len(source.encode()) > settings.MAX_SOURCE_BYTES:
        limit = f"{settings.MAX_SOURCE_BYTES} bytes (DESKHAND_MAX_SOURCE_BYTES)"
        raise DeskhandError("E2BIG", f"argv: May be at most {limit}.")
    return source


def run(actor: Actor, workspace: Workspace, argv: list[str], **more: Any) -> Execution:
    """As an execution, for its limits, its diff and its undo. git runs nothing else, so it needs
    neither `exec` nor a workspace that offers the shell."""
    with operation(actor, RUN, workspace, more["cwd"]) as op:
        offering = copy.copy(workspace)
        offering.backends = ["shell"]
        request = Request(command(argv), backend="shell", takes_turns=True, **more)
        runner = replace(actor, scopes=actor.scopes | {Scope.EXEC})
        execution = executions.start(runner, offering, request)
        op.execution = execution.name
    return execution


class GitFields(StrictFields):
    argv = serializers.ListField(child=Text(allow_blank=True), help_text="What follows `git`.")
    cwd = WorkspacePath(default=b"")
    env = Environment(default=dict, help_text="Such as GIT_AUTHOR_NAME.")
    stdin = Bytes(default=b"")
    commit = serializers.ChoiceField(Commit.values, default="always")


class Git(Endpoint):
    @route(RUN, "Run git", body=GitFields, replies={200: ExecutionReply})
    def post(self, call: Call) -> HttpResponse:
        """The reply is an execution's, with `exit_code`, `stdout` and `stderr`."""
        return following.reply_when_final(run(call.actor, call.workspace, **call.body))
