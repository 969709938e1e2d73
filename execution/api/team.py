"""The route /team."""

from rest_framework import serializers

from execution.services import usage
from workspaces.api.endpoint import Call, Endpoint, Json, route
from workspaces.api.parsing import Fields


class Amounts(Fields):
    running = serializers.IntegerField(allow_null=True, help_text="Executions, queued ones too.")
    containers = serializers.IntegerField(allow_null=True)
    storage_bytes = serializers.IntegerField(
        allow_null=True, help_text="Files, artifacts and assets."
    )
    requests_per_minute = serializers.IntegerField(
        allow_null=True, help_text="They are counted only under a limit."
    )


class TeamReply(Fields):
    name = serializers.CharField()
    limits = Amounts(help_text="null is no limit.")
    usage = Amounts()


class OwnTeam(Endpoint, path="team"):
    @route(usage.READ, "Show the team's limits and usage", replies={200: TeamReply})
    def get(self, call: Call) -> Json:
        return usage.read(call.actor)
