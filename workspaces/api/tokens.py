"""The routes under /tokens."""

from datetime import timedelta
from functools import partial
from typing import Any

from django.utils import timezone
from rest_framework import serializers

from deskhand import records
from workspaces.access import find_workspace
from workspaces.api.endpoint import Call, Endpoint, Json, route
from workspaces.api.parsing import LONGEST_SECONDS, Query, StrictFields, Text
from workspaces.api.replies import render
from workspaces.models import Scope, default_scopes
from workspaces.services import tokens


class NewToken(StrictFields):
    name = Text(max_length=100)
    scopes = serializers.ListField(
        child=serializers.ChoiceField(Scope.values), default=default_scopes, min_length=1
    )
    workspace = Text(required=False, allow_null=True, help_text="Limits the token to it.")
    expires_in = serializers.IntegerField(
        min_value=1, max_value=LONGEST_SECONDS, required=False, help_text="Seconds."
    )
    expires_at = serializers.DateTimeField(required=False, allow_null=True)
    policies = serializers.ListField(
        child=Text(), required=False, max_length=1000, help_text="Those that it may assign."
    )

    def validate(self, fields: dict[str, Any]) -> dict[str, Any]:
        if seconds := fields.pop("expires_in", None):
            if fields.get("expires_at"):
                raise serializers.ValidationError("Give expires_in or expires_at, not both.")
            fields["expires_at"] = timezone.now() + timedelta(seconds=seconds)
        elif fields.get("expires_at") and fields["expires_at"] <= timezone.now():
            raise serializers.ValidationError({"expires_at": "That time has passed."})
        return fields


class RevokeQuery(Query):
    keep_running = serializers.BooleanField(
        default=False, help_text="For rotating a token: its commands and jobs go on."
    )


class Tokens(Endpoint, path="tokens"):
    @route(tokens.LIST, "List tokens", lists=records.Token)
    def get(self, call: Call) -> Json:
        rows = tokens.list_tokens(call.actor)
        return call.page_of_rows(rows, "id", partial(render, records.Token))

    @route(tokens.CREATE, "Create a token", body=NewToken, replies={201: records.NewToken})
    def post(self, call: Call) -> Json:
        """It gets no scope, workspace or lifetime beyond those of the caller."""
        name = call.body.pop("workspace", None)
        workspace = find_workspace(call.actor, tokens.CREATE, name) if name else None
        token, secret = tokens.create(call.actor, workspace=workspace, **call.body)
        return render(records.Token, token) | {"token": secret}


class OneToken(Endpoint, path="tokens/(?P<token>[0-9]{1,18})"):
    @route(tokens.REVOKE, "Revoke a token", query=RevokeQuery)
    def delete(self, call: Call, token: str) -> None:
        """Its streams, commands and background jobs end within two seconds."""
        tokens.revoke(call.actor, int(token), **call.query)
