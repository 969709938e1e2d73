"""template list, show, save, build, log and delete."""

import secrets
import sys
from argparse import Namespace
from contextlib import suppress

from deskhand.commands.connecting import connect
from deskhand.commands.exits import uninterrupted
from deskhand.commands.parsing import Parser, duration
from deskhand.commands.printing import (
    emit,
    local_time,
    printable,
    say,
    say_json,
    say_list,
    say_result,
    size_in_words,
    warn,
)
from deskhand.commands.running import read_script
from deskhand.commands.workspaces import add_build_settings, settings_from
from deskhand.errors import DeskhandError, NotFound, error
from deskhand.records import Template

_BUILD_SECONDS = 3600
_SPARE_SECONDS = 3600  # The workspace of a build that was cut off is deleted so long after.


def _parser(verb: str, description: str, *examples: str, json: bool = True) -> Parser:
    parser = Parser(f"template {verb}", description, *examples, workspace=False, json=json)
    parser.add_argument("name", metavar="NAME", help="of the template")
    return parser


def list_all(arguments: list[str]) -> None:
    args = Parser("template list", "List the templates.", "", workspace=False).read(arguments)
    with connect() as client:
        say_list(client.templates.list(), _row, "NAME FILES SYSTEM SAVED BY", as_json=args.json)


def _row(one: Template) -> list[object]:
    sizes = map(size_in_words, (one.size, one.system_bytes))
    return [one.name, *sizes, one.created_at, one.created_by]


def show(arguments: list[str]) -> None:
    args = _parser("show", "Show a template, and what it left out.", "web").read(arguments)
    with connect() as client:
        template = client.templates.get(args.name)
    if args.json:
        say_json(template.json)
        return
    for name, value in {
        "name": template.name,
        "saved": f"{local_time(template.created_at)} by {template.created_by}",
        "from": template.source,
        "files": size_in_words(template.size),
        "system files": size_in_words(template.system_bytes),
        "local paths": ", ".join(template.local_paths),
        "left out": ", ".join(template.left_out),
    }.items():
        say(f"{name:<14}{value or '-'}")


def save(arguments: list[str]) -> None:
    description = "Save a workspace's files and system files as a template."
    parser = _parser("save", description, "web project", "web project --replace")
    parser.add_argument("workspace", metavar="WORKSPACE")
    parser.flag("--replace", "even if the name is taken")
    args = parser.read(arguments)
    with connect() as client:
        _report(client.templates.save(args.name, args.workspace, replace=args.replace), args)


def _report(template: Template, args: Namespace) -> None:
    for path in template.left_out:
        warn(f"Left out {path}.")
    size = size_in_words(template.size + template.system_bytes)
    say_result(args.json, template.json, f"Saved the template {template.name} ({size}).")


def build(arguments: list[str]) -> None:
    parser = _parser(
        "build",
        "Run a bash script in a new container, and save the result as a template.\n\n"
        "The script stops at its first failing command, and then nothing is saved.",
        "web setup.sh --egress all",
        "web-tests more.sh --from web --replace",
    )
    add = parser.add_argument
    add("script", metavar="SCRIPT", help="a local file, or `-` for stdin")
    add("--from", dest="template", metavar="TEMPLATE", help="start from this one")
    add("--timeout", type=duration, default=_BUILD_SECONDS, metavar="TIME", help="default: 1h")
    parser.flag("--replace", "even if the name is taken")
    add_build_settings(parser)
    args = parser.read(arguments)
    source = read_script(args.script)
    with connect() as client:
        with suppress(NotFound):
            if not args.replace and client.templates.get(args.name):
                raise error("EEXIST", f"A template named {args.name} exists. Add --replace.")
        settings = settings_from(args) | {"expires_in": int(args.timeout) + _SPARE_SECONDS}
        workspace = client.workspaces.create(f"build-{secrets.token_hex(6)}", **settings)
        try:
            # It stays on the first line, so that bash's messages have the script's line numbers.
            script = "set -eo pipefail; " + source.replace("\r\n", "\n")
            running = workspace.start(script, backend="container", timeout=args.timeout)
            for output in running.stream():
                emit(output.data, sys.stderr)
            if not (result := running.result()).ok:
                for denial in result.denied:
                    warn(f"Denied {denial.host}:{denial.port}: {denial.message}")
                why = result.error.message if result.error else f"Exit code {result.exit_code}."
                raise error("ECOMMAND", f"The script failed, and nothing was saved. {why}")
            workspace.container.stop()  # Servers that it left running end before the save.
            saved = client.templates.save(
                args.name, workspace.name, replace=args.replace, log_of=result.id
            )
        finally:
            with uninterrupted(), suppress(DeskhandError):
                workspace.container.reset()
                workspace.delete()
    _report(saved, args)


def log(arguments: list[str]) -> None:
    args = _parser("log", "Print the log of a template's build.", "web", json=False).read(arguments)
    with connect() as client:
        text = client.templates.log(args.name)
    emit((printable(text, keep="\n\t\r") if sys.stdout.isatty() else text).encode())


def delete(arguments: list[str]) -> None:
    description = "Delete a template. Workspaces that were made from it lose nothing."
    args = _parser("delete", description, "web").read(arguments)
    with connect() as client:
        client.templates.delete(args.name)
    say_result(args.json, {"deleted": args.name}, f"Deleted the template {args.name}.")
