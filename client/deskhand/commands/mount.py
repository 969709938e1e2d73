"""mount: a workspace as a local folder."""

import asyncio
import os
import shutil
import sys
from argparse import ArgumentTypeError
from contextlib import suppress
from importlib import import_module

from deskhand.commands.parsing import Parser, number_or_name
from deskhand.commands.printing import say, warn
from deskhand.errors import error

_DEVICE = "/dev/fuse"
_LEAST_MIB = 16


def _mebibytes(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and int(text) >= _LEAST_MIB):
        raise ArgumentTypeError(f"{text!r} is not a number of MiB, from {_LEAST_MIB} up")
    return int(text)


def mount(arguments: list[str]) -> int:
    description = """Show a workspace as a local folder, until Ctrl-C or `fusermount3 -u DIR`.
Each save is a revision. One that would overwrite a newer write fails, and is kept."""
    examples = "project ~/project", "project /tmp/before --revision 12"
    parser = Parser("mount", description, *examples, json=False)
    parser.add_argument("folder", metavar="DIR", help="an empty or missing folder")
    parser.add_argument(
        "--revision", type=number_or_name, help="a revision or snapshot to show, read-only"
    )
    parser.flag("--read-only", "refuse changes")
    parser.flag("--trust", "let its programs run, its links lead out, and git read any setting")
    parser.add_argument(
        "--cache", type=_mebibytes, default=1024, metavar="MIB", help="on disk (default: 1024)"
    )
    args = parser.read(arguments)
    if missing := _why_no_fuse():
        raise error("ENOTSUP", missing)
    from deskhand.fuse.session import Options, serve

    options = Options(args.revision, args.read_only, args.trust, args.cache << 20)
    return asyncio.run(serve(args.workspace, args.folder, options, _say_now, _warn_if_heard))


def _why_no_fuse() -> str | None:
    if not sys.platform.startswith("linux"):
        return "A mount needs Linux. Elsewhere, use `deskhand pull` and `deskhand push`."
    try:
        import_module("pyfuse3")
    except ImportError as problem:
        return (
            f"A mount needs pyfuse3 ({problem}). Run `apt install fuse3 libfuse3-dev pkg-config "
            "gcc python3-dev`, and then in a checkout `pip install './client[fuse]'`, or for the "
            "server's .venv `uv sync --inexact --extra fuse`."
        )
    if not shutil.which("fusermount3"):
        return "A mount needs fusermount3. Run `apt install fuse3`."
    if not os.path.exists(_DEVICE):
        return f"{_DEVICE} is missing. Run `modprobe fuse`, or give Docker `--device {_DEVICE}`."
    if not os.access(_DEVICE, os.R_OK | os.W_OK):
        return f"You may not open {_DEVICE}. As root, run `chmod 666 {_DEVICE}`, its usual mode."
    return None


def _say_now(text: str) -> None:
    say(f"{text} Ctrl-C ends that.")
    sys.stdout.flush()


def _warn_if_heard(text: str) -> None:
    with suppress(OSError):  # The mount may outlive its terminal.
        warn(text)
