"""The tool `exec`, and what it tells a model about a workspace's backends and network."""

from functools import partial
from typing import Any

from django.conf import settings
from rest_framework import serializers

from egress import loading
from egress.decision import ALL, ALLOW, DIRECT, NONE, Policy
from execution import backends
from execution.api.executions import Exec, SessionName
from execution.models import Commit, Kind
from execution.requests import AUTO, Request
from execution.services import executions
from primitives import paths
from toolkit.definition import Arguments, Context, Started, Waiting, tool
from toolkit.tools import reports, unread
from workspaces.access import Actor
from workspaces.api.parsing import ContainerPath, Environment, Text
from workspaces.models import Scope, Workspace

_LISTED_RULES = 25
_SYSTEM_FILES = {
    True: " Installed packages and all other files are kept after that, without diff or undo.",
    False: " So do installed packages and all other files outside /workspace.",
}
_TERMINAL = {"cols": 200, "rows": 50}
_PLAIN_TERMINAL = {"TERM": "dumb", "PAGER": "cat"}


class Timed(Arguments):
    timeout_ms = serializers.IntegerField(
        min_value=1, default=None, help_text=f"Default: {settings.DEFAULT_TIMEOUT_MS}."
    )


class _Exec(Timed):
    command = Text(help_text="A bash script, of any number of lines.")
    backend = Text(default=AUTO)
    cwd = ContainerPath(default=None, help_text="Default: /workspace.")
    env = Environment(default=dict)
    stdin = Text(default="", allow_blank=True)
    commit = serializers.ChoiceField(
        Commit.values,
        default="always",
        help_text="When to keep its changes. never is a dry run, but it does not hold back what a "
        "running server writes on its behalf.",
    )
    background = serializers.BooleanField(
        default=False,
        help_text="For a server or a watcher: it goes on, and you get its first output.",
    )
    interactive = serializers.BooleanField(
        default=False, help_text="For a prompt, a REPL or a debugger: it goes on, and takes input."
    )
    session = SessionName(help_text="Any name. cd and export carry over within it.")

    def to_internal_value(self, data: Any) -> Any:
        data = dict(data)
        source = data.pop("source", None)  # The API's exec route has this name for it.
        if data.get("command") is None:
            data["command"] = source
        return super().to_internal_value(data)


def request_for(source: str, **fields: Any) -> Request:
    """Applies the same limits as the API's exec route."""
    checked = Exec(data={"source": source, **fields}).valid_data()
    return Request(**{n: v for n, v in checked.items() if not n.startswith("wait")})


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


def _about_workspace(actor: Actor, workspace: Workspace) -> str:
    usable = {n: one for n, one in backends.offered(workspace).items() if not one.why_unavailable()}
    kinds = {backend.kind for backend in usable.values()}
    rows = ["Backends here:"]
    for name, backend in usable.items():
        access = " It is read-only." if backend.config.is_read_only else ""
        lasting = _SYSTEM_FILES[workspace.keep_system] * (backend.kind == Kind.CONTAINER)
        rows.append(f"- {name}: {backend.summary}{lasting}{access}")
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


@tool(
    executions.START,
    _Exec,
    returns="{ id: string; status: string; exit_code: number | null "
    "/* A failure does not throw. */; stdout: string; stderr: string; truncated: boolean "
    "/* Their middle is left out. */; revision: number | null; value?: unknown; "
    "error?: { code: string; message: string }; denied?: { host: string; message: string }[]; "
    "conflicts?: { path: string }[]; jobs?: { pid: number }[] } "
    "| { id: string; status: string; output: string } /* With background or interactive. */",
    about_text="Of long output you get the start and the end, and how to read the rest.",
    about_workspace=_about_workspace,
)
def exec(context: Context, command: str, cwd: bytes | None, **fields: Any) -> Started | Waiting:
    """Run a command on the files in /workspace, and wait for it. Those files persist; variables
    and the working directory do so only in a session. Its changes are one revision, for diff and
    undo."""
    if cwd is not None:
        fields["cwd"] = paths.absolute(cwd)
    if fields["interactive"]:  # Many programs prompt only on a terminal.
        fields |= {"tty": _TERMINAL, "env": _PLAIN_TERMINAL | fields["env"]}
        fields["background"] |= context.actor.has(Scope.WRITE) and fields["commit"] == Commit.ALWAYS
    execution = executions.start(context.actor, context.workspace, request_for(command, **fields))
    if execution.background or execution.interactive:
        return unread.when_quiet(context, execution)
    return Started(execution, partial(reports.outcome, context))
