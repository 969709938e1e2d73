"""Finds the command that was asked for, and loads only that one."""

import argparse
import sys
from importlib.metadata import entry_points, version

_SUMMARIES = {
    "serve": "run the server",
    "token": "token create: make an API token",
    "image": "image build: build the sandbox image",
    "doctor": "say what this host can run and enforce",
    "fsck": "check every workspace's store",
    "gc": "expire old history now",
    "backup": "backup create, backup restore: the whole installation as one file",
    "audit": "audit verify: check the audit log",
}


def main() -> None:
    commands = entry_points(group="deskhand.commands")
    listing = [f"  {name:<8}{text}" for name, text in _SUMMARIES.items() if name in commands.names]
    parser = argparse.ArgumentParser(
        prog="deskhand",
        description="A self-hosted computer for AI agents.",
        epilog="\n".join(["commands:", *listing, "", "`deskhand COMMAND --help` says more."]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=version("deskhand"))
    parser.add_argument("command", choices=sorted(commands.names), metavar="COMMAND")
    chosen = parser.parse_args(sys.argv[1:2] or ["--help"]).command
    commands[chosen].load()(sys.argv[2:])
