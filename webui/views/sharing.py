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
from webui.gate import WORKSPACE, Visit, page
from workspaces.forms import checked_as
from workspaces.signed_in import TOKEN_MADE_ALREADY, only_once

_ARTIFACT = WORKSPACE + "/artifacts/<name:artifact>"
_ASSETS = 200
_REFS = 100
LIFETIMES = [(3600, "An hour"), (86400, "A day"), (7 * 86400, "A week")]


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
        label="For", choices=[*LIFETIMES, (30 * 86400, "30 days"), (365 * 86400, "A year")]
    )


class AssetForm(forms.Form):
    expires_in = forms.ChoiceField(label="The link works for", choices=LIFETIMES)


@page(WORKSPACE + "/shared", artifacts.LIST, name="shared")
def listing(visit: Visit, form: ArtifactForm | None = None) -> HttpResponse:
    actor, workspace, at = visit.actor, visit.workspace, origin(visit.request)
    published = assets.list_assets(actor, workspace).order_by("-created_at")[: _ASSETS + 1]
    return visit.render(
        "shared.html",
        form=form or ArtifactForm(),
        artifacts=artifacts.list_artifacts(actor, workspace).order_by("name"),
        assets=[assets.described(asset, at) for asset in published[:_ASSETS]],
        has_more=len(published) > _ASSETS,
    )


@page(WORKSPACE + "/artifacts", artifacts.CREATE, "POST")
def create(visit: Visit) -> HttpResponse:
    form = ArtifactForm(visit.posted)
    given = (
        {name: text for name, text in form.cleaned_data.items() if text} if form.is_valid() else {}
    )
    if given and (asked := checked_as(form, NewArtifact(data=given))):
        with show_errors_in(form):
            made = artifacts.create(visit.actor, visit.workspace, **asked)
            return visit.done(f"Created {made}.", f"{visit.url}/artifacts/{made}")
    return listing(visit.at(f"{visit.url}/shared"), form)


@page(_ARTIFACT, artifacts.READ)
def show(
    visit: Visit, artifact: str, form: TokenForm | None = None, secret: str = ""
) -> HttpResponse:
    found = artifacts.read(visit.actor, visit.workspace, artifact)
    shown: dict[str, Any] = artifacts.described(found, origin(visit.request), with_refs=True)
    clone = shown["remote"].replace("://", f"://git:{secret}@", 1)
    return visit.render(
        "artifact.html",
        form=form or TokenForm(),
        artifact=shown,
        refs=sorted(shown["refs"].items())[:_REFS],
        tokens=artifact_tokens.list_tokens(visit.actor, visit.workspace, artifact).order_by("-id"),
        clone=secret and shlex.join(["git", "clone", clone]),
        address=f"{visit.url}/artifacts/{found}",
    )


@page(_ARTIFACT + "/tokens", artifact_tokens.CREATE, "POST")
def new_token(visit: Visit, artifact: str) -> HttpResponse:
    form, secret = TokenForm(visit.posted), ""
    if form.is_valid() and (asked := checked_as(form, NewArtifactToken(data=form.cleaned_data))):
        with show_errors_in(form), only_once(visit.request, TOKEN_MADE_ALREADY):
            secret = artifact_tokens.create(visit.actor, visit.workspace, artifact, **asked)[1]
    return show(visit, artifact, form, secret)


@page(_ARTIFACT + "/tokens/<number:key>/revoke", artifact_tokens.REVOKE, "POST")
def revoke(visit: Visit, artifact: str, key: int) -> HttpResponse:
    artifact_tokens.revoke(visit.actor, visit.workspace, artifact, key)
    return visit.done("The token no longer works.", f"{visit.url}/artifacts/{artifact}")


@page(_ARTIFACT + "/delete", artifacts.DELETE, "POST")
def delete(visit: Visit, artifact: str) -> HttpResponse:
    artifacts.delete(visit.actor, visit.workspace, artifact)
    return visit.done(f"Deleted {artifact}.", f"{visit.url}/shared")


@page(WORKSPACE + "/publish<tail:path>", assets.PUBLISH, "GET", "POST")
def publish(visit: Visit, path: bytes) -> HttpResponse:
    form = AssetForm(visit.posted)
    if form.is_valid():
        with show_errors_in(form):
            asked = checked_as(form, NewAsset(data=form.cleaned_data | {"path": paths.text(path)}))
            made = assets.publish(visit.actor, visit.workspace, **asked)
            return visit.done(f"Published {made}. Its link is below.", f"{visit.url}/shared")
    return visit.render("publish.html", form=form, path=path)


@page(WORKSPACE + "/assets/<hex:asset>/withdraw", assets.DELETE, "POST")
def withdraw(visit: Visit, asset: str) -> HttpResponse:
    assets.delete(visit.actor, visit.workspace, UUID(asset))
    return visit.done("The link no longer works.", f"{visit.url}/shared")
