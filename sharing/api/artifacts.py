"""The routes for artifacts and their tokens."""

from functools import partial
from typing import Any

from deskhand import records
from sharing.addresses import origin
from sharing.api import fields
from sharing.models import Artifact, ArtifactToken
from sharing.services import artifact_tokens, artifacts
from workspaces.api.endpoint import Call, Endpoint, Json, W, route
from workspaces.api.replies import render

_ARTIFACT = W + "/artifacts/(?P<artifact>[^/]+)"


def render_summary(artifact: Artifact, at: str) -> dict[str, Any]:
    return render(records.ArtifactSummary, artifacts.described(artifact, at))


def render_artifact(artifact: Artifact, at: str) -> dict[str, Any]:
    return render(records.Artifact, artifacts.described(artifact, at, with_refs=True))


def render_new(artifact: Artifact, token: ArtifactToken, secret: str, at: str) -> dict[str, Any]:
    more = {"token": secret, "token_id": token.pk, "token_expires_at": token.expires_at}
    return render(records.NewArtifact, artifacts.described(artifact, at, with_refs=True) | more)


def render_token(token: ArtifactToken, secret: str) -> dict[str, Any]:
    return render(records.NewArtifactToken, vars(token) | {"token": secret})


class Artifacts(Endpoint, path=W + "/artifacts"):
    @route(artifacts.LIST, "List artifacts", lists=records.ArtifactSummary)
    def get(self, call: Call) -> Json:
        rows = artifacts.list_artifacts(call.actor, call.workspace)
        return call.page_of_rows(rows, "name", partial(render_summary, at=origin(call.request)))

    @route(
        artifacts.CREATE,
        "Create or import an artifact",
        body=fields.NewArtifact,
        replies={201: records.NewArtifact},
    )
    def post(self, call: Call) -> Json:
        """git sends the token as its password, with any user name."""
        made = artifact_tokens.create_with_artifact(call.actor, call.workspace, **call.body)
        return render_new(*made, origin(call.request))


class OneArtifact(Endpoint, path=_ARTIFACT):
    @route(artifacts.READ, "Show an artifact", replies={200: records.Artifact})
    def get(self, call: Call, artifact: str) -> Json:
        found = artifacts.read(call.actor, call.workspace, artifact)
        return render_artifact(found, origin(call.request))

    @route(artifacts.DELETE, "Delete an artifact")
    def delete(self, call: Call, artifact: str) -> None:
        """Its tokens are deleted too. This cannot be undone."""
        artifacts.delete(call.actor, call.workspace, artifact)


class Tokens(Endpoint, path=_ARTIFACT + "/tokens"):
    @route(artifact_tokens.LIST, "List an artifact's tokens", lists=records.ArtifactToken)
    def get(self, call: Call, artifact: str) -> Json:
        rows = artifact_tokens.list_tokens(call.actor, call.workspace, artifact)
        return call.page_of_rows(rows, "id", partial(render, records.ArtifactToken))

    @route(
        artifact_tokens.CREATE,
        "Create a token for an artifact",
        body=fields.NewArtifactToken,
        replies={201: records.NewArtifactToken},
    )
    def post(self, call: Call, artifact: str) -> Json:
        made = artifact_tokens.create(call.actor, call.workspace, artifact, **call.body)
        return render_token(*made)


class OneToken(Endpoint, path=_ARTIFACT + "/tokens/(?P<token>[0-9]{1,18})"):
    @route(artifact_tokens.REVOKE, "Revoke an artifact's token")
    def delete(self, call: Call, artifact: str, token: str) -> None:
        artifact_tokens.revoke(call.actor, call.workspace, artifact, int(token))
