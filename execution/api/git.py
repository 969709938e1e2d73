"""W/git"""

from django.http import HttpResponse
from rest_framework import serializers

from execution.api import following
from execution.api.replies import ExecutionReply
from execution.models import Commit
from execution.services import git
from workspaces.api.endpoint import Call, Endpoint, route
from workspaces.api.parsing import Bytes, Environment, StrictFields, Text, WorkspacePath


class GitFields(StrictFields):
    argv = serializers.ListField(child=Text(allow_blank=True), help_text="What follows `git`.")
    cwd = WorkspacePath(default=b"")
    env = Environment(default=dict, help_text="Such as GIT_AUTHOR_NAME.")
    stdin = Bytes(default=b"")
    commit = serializers.ChoiceField(Commit.values, default="always")


class Git(Endpoint):
    @route(git.RUN, "Run git", body=GitFields, replies={200: ExecutionReply})
    def post(self, call: Call) -> HttpResponse:
        """The reply is an execution's, with `exit_code`, `stdout` and `stderr`."""
        return following.reply_when_final(git.run(call.actor, call.workspace, **call.body))
