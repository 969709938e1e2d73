"""Connecting an agent: to one workspace, or to the whole team."""

import json
import shlex
from typing import Any

from django import forms
from django.http import HttpResponse

from execution import backends
from execution.models import Kind
from webui.forms import VERBATIM, Lifetime, show_errors_in
from webui.gate import TEAM, WORKSPACE, Visit, page
from workspaces.models import Scope, Token, Workspace
from workspaces.services import tokens
from workspaces.signed_in import TOKEN_MADE_ALREADY, only_once

_LISTED = 100
_READING = {Scope.READ, Scope.EXEC}
_MEANINGS = {
    Scope.READ: "read files, history and output",
    Scope.WRITE: "change files",
    Scope.EXEC: "run commands",
    Scope.MANAGE: "create, configure and delete workspaces",
    Scope.AUDIT: "read the audit log",
}


class TokenForm(forms.Form):
    name = forms.CharField(
        max_length=100,
        initial="agent",
        widget=forms.TextInput(VERBATIM),
        help_text="The audit log shows the agent by this name.",
    )
    scopes = forms.MultipleChoiceField(
        label="It may",
        choices=[(scope.value, f"{meaning} ({scope})") for scope, meaning in _MEANINGS.items()],
        initial=[Scope.READ, Scope.WRITE, Scope.EXEC],
        widget=forms.CheckboxSelectMultiple,
    )
    expires_at = Lifetime(label="Expires")


def _sample_workspace(visit: Visit) -> Workspace | None:
    living = visit.team.workspaces.filter(deleted_at=None)
    return visit.workspace or living.order_by("-created_at").first()


def _has_shell(workspace: Workspace | None) -> bool:
    return any(one.kind != Kind.JAVASCRIPT for one in backends.catalog(workspace).values())


def _curl(visit: Visit, scopes: set[str], secret: str, can_run: bool) -> str:
    """Returns a curl command that this token may run, and that changes nothing."""
    here, body = visit.workspace and f"workspaces/{visit.workspace.name}", ""
    if here and can_run:
        route, body = f"{here}/exec", '{"source": "ls -la"}'
    elif here and scopes & _READING:
        route = f"{here}/fs/list"
    elif scopes & {*_READING, Scope.MANAGE}:
        route = here or "workspaces"
    else:
        route = "audit" if Scope.AUDIT in scopes else "tools"
    url = visit.request.build_absolute_uri(f"/api/v1/{route}")
    return shlex.join(
        ["curl", "-H", f"Authorization: Bearer {secret}", url, *["-d", body] * bool(body)]
    )


def _snippets(visit: Visit, token: Token, secret: str) -> dict[str, Any]:
    """Returns examples that work with the token. For a whole team, they name one workspace."""
    scopes, sample = set(token.scopes), _sample_workspace(visit)
    name = sample.name if sample else "project"
    can_run = Scope.EXEC in scopes and _has_shell(sample)
    url = visit.request.build_absolute_uri("/").rstrip("/")
    found = {"curl": _curl(visit, scopes, secret, can_run), "sample": name, "exists": bool(sample)}
    if scopes & {*_READING, Scope.MANAGE}:
        work = 'exec("ls -la").stdout' if can_run else "info()"
        found["python"] = (
            "from deskhand import Deskhand\n\n"
            f"client = Deskhand({json.dumps(url)}, {json.dumps(secret)})\n"
            f"workspace = client.workspace({json.dumps(name)})\n"
            f"print(workspace.{work})"
        )
    if scopes & {*_READING, Scope.WRITE}:
        headers = {"Authorization": f"Bearer {secret}"}
        server = {"type": "http", "url": f"{url}/mcp/{name}", "headers": headers}
        found["mcp"] = json.dumps({"mcpServers": {"deskhand": server}}, indent=2)
    return found


def _address(visit: Visit) -> str:
    return f"{visit.url or visit.team_url}/connect"


@page(TEAM + "/connect", tokens.CREATE, "GET", "POST")
@page(WORKSPACE + "/connect", tokens.CREATE, "GET", "POST")
def connect(visit: Visit) -> HttpResponse:
    form = TokenForm(visit.posted)
    made: dict[str, Any] = {}
    if form.is_valid():
        with show_errors_in(form), only_once(visit.request, TOKEN_MADE_ALREADY):
            token, secret = tokens.create(
                visit.actor, workspace=visit.workspace, **form.cleaned_data
            )
            # The secret goes in the page, since a message would be kept in a cookie or the session.
            made = {"token": token, "secret": secret, **_snippets(visit, token, secret)}
    rows = tokens.list_tokens(visit.actor)
    rows = rows.filter(workspace=visit.workspace) if visit.workspace else rows
    listed, before = visit.page_of(rows, _LISTED)
    return visit.render(
        "connect.html", form=form, made=made, tokens=listed, before=before, address=_address(visit)
    )


@page(TEAM + "/connect/<number:token>/revoke", tokens.REVOKE, "POST")
@page(WORKSPACE + "/connect/<number:token>/revoke", tokens.REVOKE, "POST")
def revoke(visit: Visit, token: int) -> HttpResponse:
    tokens.revoke(visit.actor, token)
    return visit.done("The token no longer works, and what it ran is ended.", _address(visit))
