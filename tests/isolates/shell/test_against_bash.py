"""Every script runs in this machine's GNU bash, and in `shell`."""

import base64
import gzip
import io
import re
import subprocess
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

import pytest

from isolates.shell import syntax
from isolates.shell.commands import COMMANDS
from isolates.shell.errors import Unsupported
from isolates.shell.nodes import Simple, walk
from tests.harness.server import Server, checked
from tests.isolates.shell.corpus import FILES, SCRIPTS
from tests.parts import need_program, need_root
from tests.trees import describe_archive, describe_disk

_DIFF_DATE = re.compile(rb"\t\d{4}-\d\d-\d\d [\d:.]+ \+0000")


@pytest.fixture(scope="module")
def server():
    """With the usual limits."""
    with Server() as started:
        yield started


class Outcome(NamedTuple):
    stdout: bytes
    exit_code: int
    files: dict


def comparable(files):
    """Without the times that archives and patches hold."""

    def content(path, data):
        if path.endswith((b".tar", b".tgz")):
            return describe_archive(data)
        return gzip.decompress(data) if path.endswith(b".gz") else _DIFF_DATE.sub(b"", data)

    return {path: (kind, mode, content(path, data)) for path, (kind, mode, data) in files.items()}


@pytest.fixture(scope="module")
def by_bash(tmp_path_factory):
    need_root()  # As the shell's user is.
    tools = tmp_path_factory.mktemp("tools")
    (tools / "awk").symlink_to(need_program("gawk"))
    for program in ("bc", "column", "jq", "patch", "xxd", "xz", "bzip2"):
        need_program(program)

    def run(script, top):
        for path, content in FILES.items():
            (top / path).parent.mkdir(parents=True, exist_ok=True)
            (top / path).write_bytes(content)
        environment = {"PATH": f"{tools}:/usr/bin:/bin", "LANG": "C.UTF-8", "TZ": "UTC"}
        done = subprocess.run(
            ["bash", "-c", script],
            cwd=top,
            env=environment,
            input=b"",
            capture_output=True,
            umask=0o022,
        )
        stdout = done.stdout.replace(bytes(top), b"/workspace")
        return Outcome(stdout, done.returncode, comparable(describe_disk(top)))

    return {
        name: run(s, tmp_path_factory.mktemp("case") / "workspace") for name, s in SCRIPTS.items()
    }


def run_all(server, backend):
    """Each script's reply and outcome."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path, content in FILES.items():
            member = tarfile.TarInfo(path)
            member.size, member.mtime = len(content), time.time()
            archive.addfile(member, io.BytesIO(content))

    def run(script):
        workspace = server.workspace()
        checked(workspace.upload(packed.getvalue()))
        reply = workspace.exec(script, backend=backend, encoding="base64", timeout_ms=60_000)
        files = comparable(describe_archive(workspace.get("/archive").content))
        workspace.delete()
        return reply, Outcome(base64.b64decode(reply["stdout"]), reply["exit_code"], files)

    with ThreadPoolExecutor(2) as pool:
        return dict(zip(SCRIPTS, pool.map(run, SCRIPTS.values()), strict=True))


@pytest.fixture(scope="module")
def by_shell(server):
    return run_all(server, "shell")


def test_the_shell_matches_bash_or_fails_loudly(by_shell, by_bash):
    refused = []
    for name, (reply, outcome) in by_shell.items():
        if reply["error"] is None:
            assert outcome == by_bash[name], name
            continue
        refused.append(name)
        assert (reply["status"], reply["error"]["code"]) == ("failed", "ENOTSUP"), name
        assert reply["exit_code"] != 0
        assert b'"backend": "container"' in base64.b64decode(reply["stderr"])
    print(f"shell matches {len(SCRIPTS) - len(refused)} of {len(SCRIPTS)}")

    assert len(SCRIPTS) > 300
    assert len(refused) <= 0.03 * len(SCRIPTS), refused
    assert not [name for name in refused if name.startswith("everyday/")]


@pytest.mark.container
@pytest.mark.thorough
def test_auto_matches_bash(container_server, by_bash):
    for name, (_, outcome) in run_all(container_server, "auto").items():
        assert outcome == by_bash[name], name


def test_every_command_and_option_has_a_case():
    used = set()
    for script in SCRIPTS.values():
        with suppress(Unsupported):
            for node in walk(*syntax.parse(script)):
                if isinstance(node, Simple) and (usage := COMMANDS.get(node.name)):
                    args = usage.parse(node.name, [word.sketch for word in node.words[1:]])
                    used |= {node.name, *((usage.run, option) for option, _ in args.given)}
    public = {name: usage for name, usage in COMMANDS.items() if not name.startswith("__")}
    del public["curl"]  # Its cases need a network, and are in tests/egress.
    del public["git"]  # Its cases are in tests/isolates/git.
    del public["artifacts"], public["assets"]  # bash has neither. They are in tests/sharing.
    options = {
        (name, option)
        for name, usage in public.items()
        for option, _ in (usage.options.spellings.values() if usage.options else ())
        if (usage.run, option) not in used
    }

    assert not (unused := [*public.keys() - used, *sorted(options)]), str(unused)
