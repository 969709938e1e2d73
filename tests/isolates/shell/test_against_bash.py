"""Every script runs in this machine's GNU bash, and in `shell`."""

import base64
import gzip
import re
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pytest

from isolates import files
from isolates.pool import Pool
from isolates.shell import syntax
from isolates.shell.commands import COMMANDS
from isolates.shell.errors import Unsupported
from isolates.shell.nodes import Simple, walk
from tests.archives import member, tar_of
from tests.harness.server import checked
from tests.isolates.shell.corpus import FILES, SCRIPTS
from tests.isolates.shell.running import LIMITS, run_in_shell
from tests.parts import need_program, need_root
from tests.trees import describe_archive, describe_disk, describe_tree
from workspaces.store import Author, Store

_DIFF_DATE = re.compile(rb"\t\d{4}-\d\d-\d\d [\d:.]+ \+0000")
_AUTHOR = Author("test", "test")


class Outcome(NamedTuple):
    stdout: bytes
    exit_code: int
    files: dict


def comparable(tree):
    """Without the times that archives and patches hold."""

    def content(path, data):
        if path.endswith((b".tar", b".tgz")):
            return describe_archive(data)
        return gzip.decompress(data) if path.endswith(b".gz") else _DIFF_DATE.sub(b"", data)

    return {path: (kind, mode, content(path, data)) for path, (kind, mode, data) in tree.items()}


@pytest.fixture(scope="module")
def by_bash(tmp_path_factory):
    need_root()  # As the shell's user is.
    tools, cases = tmp_path_factory.mktemp("tools"), tmp_path_factory.mktemp("cases")
    (tools / "awk").symlink_to(need_program("gawk"))
    for program in ("bc", "column", "jq", "patch", "xxd", "xz", "bzip2"):
        need_program(program)

    def run(name):
        top = Path(tempfile.mkdtemp(dir=cases), "workspace")
        for path, content in FILES.items():
            (top / path).parent.mkdir(parents=True, exist_ok=True)
            (top / path).write_bytes(content)
        environment = {"PATH": f"{tools}:/usr/bin:/bin", "LANG": "C.UTF-8", "TZ": "UTC"}
        done = subprocess.run(
            ["bash", "-c", SCRIPTS[name]],
            cwd=top,
            env=environment,
            input=b"",
            capture_output=True,
            umask=0o022,
        )
        stdout = done.stdout.replace(bytes(top), b"/workspace")
        return Outcome(stdout, done.returncode, comparable(describe_disk(top)))

    return run


def in_the_shell(pool, script, path):
    """Gives how the script ran, and its outcome once that is committed to a store of its own."""

    def plant(draft):
        for name, content in FILES.items():
            draft.write(name.encode(), draft.staging.add([content]), parents=True)

    with closing(Store.create(path, _AUTHOR)) as store:
        store.edit(_AUTHOR, plant)
        with files.opened(store, LIMITS, writable=True, scratch=True) as (draft, view):
            ran = run_in_shell(pool, view, script)
            if view.changes():
                draft.drop_overwritten()
                store.commit(draft, _AUTHOR)
        tree = comparable(describe_tree(store.tree()))
    return ran, Outcome(ran.stdout, ran.ending.exit_code, tree)


def on_a_server(server, backend, script):
    workspace, now = server.workspace(), time.time()
    members = (member(name, content, mtime=now) for name, content in FILES.items())
    checked(workspace.upload(tar_of(*members)))
    reply = workspace.exec(script, backend=backend, encoding="base64", timeout_ms=60_000)
    tree = comparable(describe_archive(workspace.get("/archive").content))
    workspace.delete()
    return Outcome(base64.b64decode(reply["stdout"]), reply["exit_code"], tree)


def test_the_shell_matches_bash_or_fails_loudly(by_bash, tmp_path):
    refused = []
    with closing(Pool(0)) as pool:
        for number, (name, script) in enumerate(SCRIPTS.items()):
            ran, outcome = in_the_shell(pool, script, tmp_path / str(number) / "store")
            if ran.ending.error is None:
                assert outcome == by_bash(name), name
                continue
            refused.append(name)
            assert (ran.ending.status, ran.ending.error.code) == ("failed", "ENOTSUP"), name
            assert ran.ending.exit_code != 0
            assert b'"backend": "container"' in ran.stderr

    print(f"shell matches {len(SCRIPTS) - len(refused)} of {len(SCRIPTS)}")
    assert len(SCRIPTS) > 300
    assert len(refused) <= 0.03 * len(SCRIPTS), refused
    assert not [name for name in refused if name.startswith("everyday/")]


def test_a_directory_is_never_newer_than_its_newest_file(tmp_path):
    """On a disk it now and then is, so bash cannot be the judge."""
    script = "touch s; find . -newer s; mkdir src/d; find . -newer src/d; : > e; find . -newer e"
    with closing(Pool(0)) as pool:
        _, outcome = in_the_shell(pool, script, tmp_path / "store")

    assert (outcome.stdout, outcome.exit_code) == (b"", 0)


def test_everyday_scripts_match_bash_through_the_api(server, by_bash):
    names = [name for name in SCRIPTS if name.startswith("everyday/")][::4]
    outcomes = {name: on_a_server(server, "shell", SCRIPTS[name]) for name in names}

    assert len(names) > 10
    assert outcomes == {name: by_bash(name) for name in names}


@pytest.mark.container
@pytest.mark.thorough
@pytest.mark.timeout(900)
def test_auto_matches_bash(container_server, by_bash):
    with ThreadPoolExecutor(2) as pool:
        outcomes = pool.map(partial(on_a_server, container_server, "auto"), SCRIPTS.values())
    ours = dict(zip(SCRIPTS, outcomes, strict=True))
    wrong = {name: outcome for name, outcome in ours.items() if outcome != by_bash(name)}

    assert wrong == {name: by_bash(name) for name in wrong}


@pytest.mark.container
def test_du_counts_uploaded_files_alike_in_the_container(container_server, by_bash):
    name = "files/du-of-files"

    assert on_a_server(container_server, "container", SCRIPTS[name]) == by_bash(name)


def test_every_command_and_option_has_a_case():
    used = set()
    for script in SCRIPTS.values():
        with suppress(Unsupported):
            for node in walk(*syntax.parse(script)):
                if isinstance(node, Simple) and (usage := COMMANDS.get(node.name)):
                    args = usage.parse(node.name, [word.text for word in node.words[1:]])
                    used |= {node.name, *((usage.run, option) for option, _ in args.given)}
    public = {name: usage for name, usage in COMMANDS.items() if not name.startswith("__")}
    del public["curl"]  # Its cases need a network, and are in tests/egress.
    del public["git"]  # Its cases are in the folder git.
    del public["artifacts"], public["assets"]  # bash has neither. They are in tests/sharing.
    options = {
        (name, option)
        for name, usage in public.items()
        for option, _ in (usage.options.spellings.values() if usage.options else ())
        if (usage.run, option) not in used
    }

    assert not (unused := [*public.keys() - used, *sorted(options)]), str(unused)
