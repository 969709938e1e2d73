"""exec, and what it says about a workspace's backends and network."""

from functools import partial
from typing import Any

from django.conf import settings
from rest_framework import serializers

from egress import loading
from egress.decision import ALL, ALLOW, DIRECT, NONE, Policy
from execution import routing
from execution.api.executions import Exec
from execution.backends.protocol import Backend
from execution.models import Commit, Kind
from execution.requests import AUTO, Request
from execution.services import executions
from toolkit import reports
from toolkit.definition import Arguments, Context, Started, Tool
from workspaces.access import Actor
from workspaces.api.parsing import Environment, Text, WorkspacePath
from workspaces.models import Scope, Workspace

_LISTED_RULES = 25
_KINDS = {
    Kind.CONTAINER: "bash in a Linux container{}. Packages, /tmp and background jobs (`cmd &`) "
    "last until it has been idle for some minutes.",
    Kind.SHELL: "bash with built-in commands only, such as grep, sed, awk, jq, find, diff, tar, "
    "curl and git. It starts at once. Its /tmp lasts for one call.",
    Kind.JAVASCRIPT: "`command` is an ES module with fetch and node:fs, and no npm packages. Its "
    "default export is the result.",
}
_STANDARD_IMAGE = ": Debian, as root, with Python 3, pip, Node.js, npm, git and make"


class Timed(Arguments):
    timeout_ms = serializers.IntegerField(
        min_value=1, default=None, help_text=f"Default: {settings.DEFAULT_TIMEOUT_MS}."
    )


class _Exec(Timed):
    command = Text(help_text="A bash script, of any number of lines.")
    backend = Text(default=AUTO)
    cwd = WorkspacePath(default=b"", help_text="Default: /workspace.")
    env = Environment(default=dict)
    stdin = Text(default="", allow_blank=True)
    commit = serializers.ChoiceField(
        Commit.values, default="always", help_text="When to keep its changes. never is a dry run."
    )

    def to_internal_value(self, data: Any) -> Any:
        data = dict(data)
        source = data.pop("source", None)  # As `POST W/exec` calls it.
        if data.get("command") is None:
            data["command"] = source
        return super().to_internal_value(data)


def request_for(source: str, **fields: Any) -> Request:
    """Within the limits of `POST W/exec`."""
    checked = Exec(data={"source": source, **fields})
    checked.is_valid(raise_exception=True)
    return Request(**{n: v for n, v in checked.validated_data.items() if not n.startswith("wait")})


def _exec(context: Context, command: str, cwd: bytes, **fields: Any) -> Started:
    request = request_for(command, cwd=WorkspacePath().to_representation(cwd), **fields)
    execution = executions.start(context.actor, context.workspace, request)
    return Started(execution, partial(reports.outcome, context))


def _network(policy: Policy) -> str:
    if policy.mode == DIRECT:
        return "unrestricted, from a container"
    if policy.mode == ALL or policy.report_only:
        return "public hosts, through a proxy"
    allowed = [str(rule).removeprefix("allow ") for rule in policy.rules if rule.action == ALLOW]
    if policy.mode == NONE or not allowed:
        return "none, so nothing can be downloaded or installed"
    rest = [f"{len(allowed) - _LISTED_RULES} more"] * (len(allowed) > _LISTED_RULES)
    return f"only {'; '.join(allowed[:_LISTED_RULES] + rest)}"


def _described(backend: Backend) -> str:
    is_standard = not (backend.config.image or settings.CONTAINER.image)
    text = _KINDS[Kind(backend.kind)].format(_STANDARD_IMAGE * is_standard)
    return text + " It is read-only." * backend.config.is_read_only


def _particulars(actor: Actor, workspace: Workspace) -> str:
    usable = {n: one for n, one in routing.offered(workspace).items() if not one.why_unavailable()}
    kinds = {backend.kind for backend in usable.values()}
    rows = ["Backends here:", *(f"- {name}: {_described(one)}" for name, one in usable.items())]
    if {Kind.SHELL, Kind.CONTAINER} <= kinds:
        rows.append("Leave backend out: auto gives real bash's answer.")
    elif kinds == {Kind.JAVASCRIPT}:
        rows.append("Name the backend: none here runs bash.")
    networks = {name: _network(loading.in_force(workspace, name)) for name in usable}
    for network in dict.fromkeys(networks.values()):
        names = ", ".join(name for name in networks if networks[name] == network)
        rows.append(f"Network{f' of {names}' * (len({*networks.values()}) > 1)}: {network}.")
    rows.append("You cannot change that. If a host is denied, tell the person which one you need.")
    if not actor.has(Scope.WRITE):
        rows.append("You may not write here, so changes to files are not kept.")
    return "\n".join(rows)


EXEC = Tool(
    "exec",
    executions.START,
    _Exec,
    _exec,
    "Run a command on the files in /workspace, and wait for it. Those files persist; variables and "
    "the working directory do not. Its changes are one revision, for diff and undo.",
    "{ id: string; status: string; exit_code: number | null /* A failure does not throw. */; "
    "stdout: string; stderr: string; truncated: boolean /* Their middle is left out. */; "
    "revision: number | null; value?: unknown; error?: { code: string; message: string }; "
    "denied?: { host: string; message: string }[]; conflicts?: { path: string }[] }",
    "Of long output you get the start and the end, and how to read the rest.",
    _particulars,
)
