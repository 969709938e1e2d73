"""The routes under /secrets."""

from typing import Any

from rest_framework import serializers

from egress.api.fields import SecretFields
from egress.models import Secret
from egress.services import secrets
from workspaces.api.endpoint import Call, Endpoint, Json, route
from workspaces.api.parsing import Fields


class SecretReply(Fields):
    name = serializers.CharField()
    hosts = serializers.ListField(child=serializers.CharField())
    header = serializers.CharField()
    format = serializers.CharField()
    env = serializers.CharField(allow_null=True)
    created_at = serializers.DateTimeField()
    updated_at = serializers.DateTimeField()


def _render(secret: Secret) -> dict[str, Any]:
    return SecretReply(vars(secret) | {"env": secret.env or None}).data


class Secrets(Endpoint, path="secrets"):
    @route(secrets.LIST, "List secrets", lists=SecretReply)
    def get(self, call: Call) -> Json:
        rows = secrets.list_secrets(call.actor)
        return call.page_of_rows(rows, "name", _render)

    @route(secrets.CREATE, "Create a secret", body=SecretFields, replies={201: SecretReply})
    def post(self, call: Call) -> Json:
        """Its value is never returned."""
        return _render(secrets.create(call.actor, **call.body))


class OneSecret(Endpoint, path="secrets/(?P<secret>[^/]+)"):
    @route(secrets.READ, "Show a secret, without its value", replies={200: SecretReply})
    def get(self, call: Call, secret: str) -> Json:
        return _render(secrets.read(call.actor, secret))

    @route(secrets.UPDATE, "Change a secret", body=SecretFields, replies={200: SecretReply})
    def patch(self, call: Call, secret: str) -> Json:
        return _render(secrets.update(call.actor, secret, **call.body))

    @route(secrets.DELETE, "Delete a secret")
    def delete(self, call: Call, secret: str) -> None:
        """Policies that list it go on without it."""
        secrets.delete(call.actor, secret)
