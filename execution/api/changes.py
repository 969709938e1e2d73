"""The routes that diff, undo, apply and purge an execution."""

from django.http.response import HttpResponseBase
from rest_framework import serializers

from deskhand import records
from execution.api.executions import EXECUTION
from execution.services import changes
from workspaces.api.diffs import (
    DIFF_REPLIES,
    DiffQuery,
    ReplayOptions,
    render_replay,
    reply_with_diff,
)
from workspaces.api.endpoint import Call, Endpoint, Json, route
from workspaces.store.replay import Options


class ChangesQuery(DiffQuery):
    held = serializers.BooleanField(default=False, help_text="Only what is not yet applied.")


class Diff(Endpoint, path=EXECUTION + "/diff"):
    @route(changes.DIFF, "Show what an execution changed", query=ChangesQuery, replies=DIFF_REPLIES)
    def get(self, call: Call, execution: str) -> HttpResponseBase:
        """It also shows changes that were held back."""
        path, held = call.query["path"], call.query["held"]
        comparison = changes.compare(call.actor, call.workspace, execution, path, only_held=held)
        return reply_with_diff(call, comparison)


class Undo(Endpoint, path=EXECUTION + "/undo"):
    @route(changes.UNDO, "Undo an execution", body=ReplayOptions, replies={200: records.Committed})
    def post(self, call: Call, execution: str) -> Json:
        options = Options(**call.body)
        return render_replay(changes.undo(call.actor, call.workspace, execution, options))


class Apply(Endpoint, path=EXECUTION + "/apply"):
    @route(
        changes.APPLY,
        "Commit what was held back",
        body=ReplayOptions,
        replies={200: records.Committed},
    )
    def post(self, call: Call, execution: str) -> Json:
        """What `paths` or `skip` leaves out stays held, and can be applied later."""
        options = Options(**call.body)
        return render_replay(changes.apply(call.actor, call.workspace, execution, options))


class Purge(Endpoint, path=EXECUTION + "/purge"):
    @route(changes.PURGE, "Erase an execution's source and output")
    def post(self, call: Call, execution: str) -> None:
        """Any changes that are held for it are erased too. Files that it committed stay."""
        changes.purge_execution(call.actor, call.workspace, execution)
