"""The route /team."""

from deskhand import records
from execution.services import usage
from workspaces.api.endpoint import Call, Endpoint, Json, route


class OwnTeam(Endpoint, path="team"):
    @route(usage.READ, "Show the team's limits and usage", replies={200: records.Team})
    def get(self, call: Call) -> Json:
        return usage.read(call.actor)
