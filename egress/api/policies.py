"""The routes under /egress-policies."""

from typing import Any

from rest_framework import serializers

from deskhand import records
from egress.api.fields import PolicyFields, Trial
from egress.decision import DIRECT
from egress.services import policies
from workspaces.api.endpoint import Call, Endpoint, Json, route
from workspaces.api.replies import render

_POLICY = "egress-policies/(?P<policy>[^/]+)"


class PolicyReply(PolicyFields):
    built_in = serializers.BooleanField()
    audited = serializers.BooleanField(help_text="False for direct.")


def _render(fields: policies.Fields) -> dict[str, Any]:
    return {"name": "", "built_in": False} | fields | {"audited": fields["mode"] != DIRECT}


class Policies(Endpoint, path="egress-policies"):
    @route(policies.LIST, "List policies", lists=PolicyReply)
    def get(self, call: Call) -> Json:
        cursor, limit = call.query["cursor"], call.query["limit"]
        found = [p for p in policies.list_policies(call.actor) if p["name"].encode() >= cursor]
        following = found[limit]["name"].encode() if len(found) > limit else None
        return call.page(map(_render, found[:limit]), following)

    @route(policies.CREATE, "Create a policy", body=PolicyFields, replies={201: PolicyReply})
    def post(self, call: Call) -> Json:
        """`direct` and `allow_networks` also need `operator`."""
        return _render(policies.create(call.actor, **call.body))


class OnePolicy(Endpoint, path=_POLICY):
    @route(policies.READ, "Show a policy", replies={200: PolicyReply})
    def get(self, call: Call, policy: str) -> Json:
        return _render(policies.read(call.actor, policy))

    @route(policies.UPDATE, "Change a policy", body=PolicyFields, replies={200: PolicyReply})
    def patch(self, call: Call, policy: str) -> Json:
        """Each field that is sent replaces the old value whole. What it no longer allows ends."""
        return _render(policies.update(call.actor, policy, **call.body))

    @route(policies.DELETE, "Delete a policy")
    def delete(self, call: Call, policy: str) -> None:
        """It is refused while a workspace uses it."""
        policies.delete(call.actor, policy)


class TestPolicy(Endpoint, path=_POLICY + "/test"):
    @route(
        policies.TEST, "Ask whether a URL would pass", body=Trial, replies={200: records.Verdict}
    )
    def post(self, call: Call, policy: str) -> Json:
        """Nothing is sent, and no name is looked up."""
        decision = policies.judge(call.actor, policy, **call.body)
        shown = {"allowed": decision.is_allowed, "secrets": [s.name for s in decision.secrets]}
        return render(records.Verdict, vars(decision) | shown)
