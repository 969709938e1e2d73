"""The routes under /secrets."""

from typing import Any

from deskhand import records
from egress.api.fields import SecretFields
from egress.models import Secret
from egress.services import secrets
from workspaces.api.endpoint import Call, Endpoint, Json, route
from workspaces.api.replies import render


def _render(secret: Secret) -> dict[str, Any]:
    return render(records.Secret, vars(secret) | {"env": secret.env or None})


class Secrets(Endpoint, path="secrets"):
    @route(secrets.LIST, "List secrets", lists=records.Secret)
    def get(self, call: Call) -> Json:
        rows = secrets.list_secrets(call.actor)
        return call.page_of_rows(rows, "name", _render)

    @route(secrets.CREATE, "Create a secret", body=SecretFields, replies={201: records.Secret})
    def post(self, call: Call) -> Json:
        """Its value is never returned."""
        return _render(secrets.create(call.actor, **call.body))


class OneSecret(Endpoint, path="secrets/(?P<secret>[^/]+)"):
    @route(secrets.READ, "Show a secret, without its value", replies={200: records.Secret})
    def get(self, call: Call, secret: str) -> Json:
        return _render(secrets.read(call.actor, secret))

    @route(secrets.UPDATE, "Change a secret", body=SecretFields, replies={200: records.Secret})
    def patch(self, call: Call, secret: str) -> Json:
        return _render(secrets.update(call.actor, secret, **call.body))

    @route(secrets.DELETE, "Delete a secret")
    def delete(self, call: Call, secret: str) -> None:
        """Policies that list it go on without it."""
        secrets.delete(call.actor, secret)
