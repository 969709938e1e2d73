"""What a workspace has handed to the outside: its artifacts and its assets."""

import shlex
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse

from primitives import paths
from sharing.addresses import origin
from sharing.api.fields import NewArtifact, NewArtifactToken, NewAsset
from sharing.models import Access
from sharing.services import artifact_tokens, artifacts, assets
from webui.forms import VERBATIM, name_field, show_errors_in
from webui.gate import Visit, page
from workspaces.forms import checked_as

_ASSETS = 200
_REFS = 100
_LIFETIMES = [(3600, "An hour"), (86400, "A day"), (7 * 86400, "A week")]


class ArtifactForm(forms.Form):
    name = name_field(autofocus=False)
    url = forms.CharField(
        label="Import from",
        required=False,
        widget=forms.TextInput(VERBATIM | {"placeholder": "https://"}),
        help_text="Optional. The workspace's network policy must allow it.",
    )


class TokenForm(forms.Form):
    scope = forms.ChoiceField(
        label="It may", choices=[(Access.READ, "Clone"), (Access.WRITE, "Clone and push")]
    )
    expires_in = forms.ChoiceField(
        label="For", choices=[*_LIFETIMES, (30 * 86400, "30 days"), (365 * 86400, "A year")]
    )


class AssetForm(forms.Form):
    expires_in = forms.ChoiceField(label="The link works for", choices=_LIFETIMES)


def _listing(visit: Visit, form: ArtifactForm) -> HttpResponse:
    actor, workspace, at = visit.actor, visit.workspace, origin(visit.request)
    published = assets.list_assets(actor, workspace).order_by("-created_at")[: _ASSETS + 1]
    return visit.render(
        "shared.html",
        form=form,
        artifacts=artifacts.list_artifacts(actor, workspace).order_by("name"),
        assets=[assets.described(asset, at) for asset in published[:_ASSETS]],
        has_more=len(published) > _ASSETS,
    )


@page(artifacts.LIST)
def listing(visit: Visit) -> HttpResponse:
    return _listing(visit, ArtifactForm())


@page(artifacts.CREATE, "POST")
def create(visit: Visit) -> HttpResponse:
    form = ArtifactForm(visit.posted)
    given = (
        {name: text for name, text in form.cleaned_data.items() if text} if form.is_valid() else {}
    )
    if given and (asked := checked_as(form, NewArtifact(data=given))):
        with show_errors_in(form):
            made = artifacts.create(visit.actor, visit.workspace, **asked)
            return visit.done(f"Created {made}.", f"{visit.url}/artifacts/{made}")
    return _listing(visit, form)


def _artifact(visit: Visit, name: str, form: TokenForm, secret: str = "") -> HttpResponse:
    found = artifacts.read(visit.actor, visit.workspace, name)
    shown: dict[str, Any] = artifacts.described(found, origin(visit.request), with_refs=True)
    clone = shown["remote"].replace("://", f"://git:{secret}@", 1)
    return visit.render(
        "artifact.html",
        form=form,
        artifact=shown,
        refs=sorted(shown["refs"].items())[:_REFS],
        tokens=artifact_tokens.list_tokens(visit.actor, visit.workspace, name).order_by("-id"),
        clone=secret and shlex.join(["git", "clone", clone]),
        address=f"{visit.url}/artifacts/{found}",
    )


@page(artifacts.READ)
def artifact(visit: Visit, artifact: str) -> HttpResponse:
    return _artifact(visit, artifact, TokenForm())


@page(artifact_tokens.CREATE, "POST")
def new_token(visit: Visit, artifact: str) -> HttpResponse:
    form, secret = TokenForm(visit.posted), ""
    if form.is_valid() and (asked := checked_as(form, NewArtifactToken(data=form.cleaned_data))):
        secret = artifact_tokens.create(visit.actor, visit.workspace, artifact, **asked)[1]
    return _artifact(visit, artifact, form, secret)


@page(artifact_tokens.REVOKE, "POST")
def revoke(visit: Visit, artifact: str, key: int) -> HttpResponse:
    artifact_tokens.revoke(visit.actor, visit.workspace, artifact, key)
    return visit.done("The token no longer works.", f"{visit.url}/artifacts/{artifact}")


@page(artifacts.DELETE, "POST")
def delete(visit: Visit, artifact: str) -> HttpResponse:
    artifacts.delete(visit.actor, visit.workspace, artifact)
    return visit.done(f"Deleted {artifact}.", f"{visit.url}/shared")


@page(assets.PUBLISH, "GET", "POST")
def publish(visit: Visit, path: bytes) -> HttpResponse:
    form = AssetForm(visit.posted)
    if form.is_valid():
        with show_errors_in(form):
            asked = checked_as(form, NewAsset(data=form.cleaned_data | {"path": paths.text(path)}))
            made = assets.publish(visit.actor, visit.workspace, **asked)
            return visit.done(f"Published {made}. Its link is below.", f"{visit.url}/shared")
    return visit.render("publish.html", form=form, path=path)


@page(assets.DELETE, "POST")
def withdraw(visit: Visit, asset: str) -> HttpResponse:
    assets.delete(visit.actor, visit.workspace, UUID(asset))
    return visit.done("The link no longer works.", f"{visit.url}/shared")
