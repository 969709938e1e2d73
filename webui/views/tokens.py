"""Connecting an agent: to one workspace, or to the whole team."""

import json
import shlex
from typing import Any

from django import forms
from django.http import HttpResponse

from webui.forms import VERBATIM, Lifetime, show_errors_in
from webui.gate import TEAM, WORKSPACE, Visit, page
from workspaces.models import Scope, Token
from workspaces.services import tokens

_LISTED = 100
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


def _curl(visit: Visit, token: Token, secret: str) -> str:
    """Returns a curl command that this token may run."""
    scopes, body = set(token.scopes), ""
    route = f"workspaces/{visit.workspace.name}" if visit.workspace else "workspaces"
    if scopes == {Scope.AUDIT}:
        route = "audit"
    elif visit.workspace and Scope.EXEC in scopes:
        route, body = f"{route}/exec", '{"source": "ls -la"}'
    elif visit.workspace and Scope.READ in scopes:
        route += "/fs/list"
    url = visit.request.build_absolute_uri(f"/api/v1/{route}")
    return shlex.join(
        ["curl", "-H", f"Authorization: Bearer {secret}", url, *["-d", body] * bool(body)]
    )


def _snippets(visit: Visit, token: Token, secret: str) -> dict[str, str]:
    """Returns Python and MCP examples if the token can read files. For a token of the whole team,
    they name a sample workspace."""
    scopes, name = set(token.scopes), visit.workspace.name if visit.workspace else "project"
    if not scopes & {Scope.READ, Scope.EXEC}:
        return {}
    url = visit.request.build_absolute_uri("/").rstrip("/")
    work = 'exec("ls -la").stdout' if Scope.EXEC in scopes else "info()"
    python = [
        "from deskhand import Deskhand\n",
        f"client = Deskhand({json.dumps(url)}, {json.dumps(secret)})",
        f"workspace = client.workspace({json.dumps(name)})",
        f"print(workspace.{work})",
    ]
    headers = {"Authorization": f"Bearer {secret}"}
    server = {"type": "http", "url": f"{url}/mcp/{name}", "headers": headers}
    mcp = json.dumps({"mcpServers": {"deskhand": server}}, indent=2)
    return {"python": "\n".join(python), "mcp": mcp}


def _address(visit: Visit) -> str:
    return f"{visit.url or visit.team_url}/connect"


@page(TEAM + "/connect", tokens.CREATE, "GET", "POST")
@page(WORKSPACE + "/connect", tokens.CREATE, "GET", "POST")
def connect(visit: Visit) -> HttpResponse:
    form = TokenForm(visit.posted)
    made: dict[str, Any] = {}
    if form.is_valid():
        with show_errors_in(form):
            token, secret = tokens.create(
                visit.actor, workspace=visit.workspace, **form.cleaned_data
            )
            # The secret goes in the page, since a message would be kept in a cookie or the session.
            made = {"token": token, "secret": secret, "curl": _curl(visit, token, secret)}
            made |= _snippets(visit, token, secret)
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
