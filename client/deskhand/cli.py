"""Finds the command that was asked for, and loads only that one."""

import sys
from collections.abc import Sequence
from importlib import import_module

from deskhand import installed_version

# Each command names a function in deskhand.commands, which may return an exit code.
_CLIENT = {
    "ls": ("files:ls", "list a directory"),
    "cat": ("files:cat", "print files"),
    "rm": ("files:rm", "delete files"),
    "push": ("transfers:push", "copy a folder or a file to a workspace"),
    "pull": ("transfers:pull", "copy a folder or a file from a workspace"),
    "unpack": ("transfers:unpack", "unpack a zip or tar file into a workspace"),
    "mount": ("mount:mount", "show a workspace as a folder on this machine"),
    "exec": ("running:execute", "run a command"),
    "executions": ("executions:executions", "list commands that ran, or still run"),
    "kill": ("executions:kill", "end a command"),
    "shell": ("terminal:shell", "open a terminal in its container"),
    "ps": ("executions:ps", "list background processes and their ports"),
    "logs": ("executions:logs", "print or follow a command's output"),
    "forward": ("ports:forward", "reach a port in its container from this machine"),
    "preview": ("ports:preview", "get a link to a web server in its container"),
    "log": ("history:log", "list revisions"),
    "diff": ("history:diff", "show what changed"),
    "undo": ("reverting:undo", "take back a revision or a command's changes"),
    "apply": ("reverting:apply", "commit changes that were held back"),
    "restore": ("reverting:restore", "go back to a revision or a snapshot"),
    "snapshot": ("history:snapshot", "make, list or delete snapshots"),
    "fork": ("workspaces:fork", "copy a workspace"),
    "merge": ("reverting:merge", "bring in the work of a fork, or of the parent"),
    "mcp": ("mcp:mcp", "serve its tools to an MCP client, over stdio"),
    "workspace list": ("workspaces:list_all", "list workspaces"),
    "workspace create": ("workspaces:create", "make a workspace"),
    "workspace show": ("workspaces:show", "show its settings and size"),
    "workspace set": ("workspaces:configure", "change its settings"),
    "workspace stop": ("workspaces:stop", "stop or reset its container"),
    "workspace delete": ("workspaces:delete", "delete it"),
    "template list": ("templates:list_all", "list templates"),
    "template show": ("templates:show", "show one"),
    "template save": ("templates:save", "save a workspace as one"),
    "template build": ("templates:build", "build one from a script"),
    "template log": ("templates:log", "print the log of its build"),
    "template delete": ("templates:delete", "delete it"),
    "audit list": ("audit:list_events", "list audit events"),
}
# By their first word, these are entry points of the distribution `deskhand`.
_SERVER = {
    "serve": "run the server",
    "token create": "make an API token",
    "image build": "build the sandbox image",
    "doctor": "say what this host can run and enforce",
    "fsck": "check every workspace's store",
    "gc": "expire old history now",
    "move": "make this single machine the first node of a cluster",
    "drain": "move every workspace off this node of a cluster",
    "backup create": "save the whole installation as one file",
    "backup restore": "bring it back from that file",
    "audit verify": "check the audit log",
}
_EXAMPLES = """
examples:
  deskhand workspace create project
  deskhand push project ./src
  deskhand exec project 'grep -rn TODO . > todo.txt'
  deskhand diff project
  deskhand pull project ./out
"""
_USAGE_ERROR = 2


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    for count in (1, 2):
        if found := _CLIENT.get(" ".join(words[:count])):
            return _as_client(found[0], words[count:])
    first, wants_help = words[0], words[1:] in (["-h"], ["--help"])
    is_group = any(name.startswith(f"{first} ") for name in _CLIENT)
    if first in ("-h", "--help", "help"):
        print(_help() + _EXAMPLES)
    elif first == "--version":
        print(installed_version())
    elif is_group and not any(f"{first} {word}" in _SERVER for word in words):
        print(_help(f"{first} "), file=sys.stdout if wants_help else sys.stderr)
        return 0 if wants_help else _USAGE_ERROR
    else:
        return _on_server(first, words[1:])
    return 0


def _help(group: str = "") -> str:
    summaries = {name: summary for name, (_, summary) in _CLIENT.items()}
    lines = [f"usage: deskhand {group}COMMAND ...", ""]
    lines += [] if group else ["A self-hosted computer for AI agents.", ""]
    for title, commands in (
        ("commands, for the server at DESKHAND_URL with the token in DESKHAND_TOKEN:", summaries),
        ("commands on the server's own machine:", _SERVER),
    ):
        if rows := [f"  {n:<18}{text}" for n, text in commands.items() if n.startswith(group)]:
            lines += [title, *rows, ""]
    return "\n".join([*lines, f"`deskhand {group}COMMAND --help` says more.", ""])


def _as_client(target: str, arguments: list[str]) -> int:
    from deskhand.commands.exits import run_command

    module, function = f"deskhand.commands.{target}".split(":")
    return run_command(lambda: getattr(import_module(module), function)(arguments))


def _on_server(name: str, arguments: list[str]) -> int:
    from difflib import get_close_matches
    from importlib.metadata import entry_points

    commands = entry_points(group="deskhand.commands")
    if name in commands.names:
        commands[name].load()(arguments)
        return 0
    if any(name == known.split()[0] for known in _SERVER):
        problem = f"`{name}` needs the server, and only deskhand-client is installed."
        advice = "Run it on the server, which has the distribution `deskhand`."
    else:
        close = get_close_matches(name, {known.split()[0] for known in (*_CLIENT, *_SERVER)}, 1)
        problem = f"There is no command {name!r}."
        advice = f"Did you mean `{close[0]}`?" if close else "`deskhand --help` lists them."
    print(f"deskhand: {problem} {advice}", file=sys.stderr)
    return _USAGE_ERROR
