"""Generated scripts of the allowlist run in the shell and in a real container.

SCRIPTS=10000 runs that many, and --seed chooses others.
"""

import io
import os
import random
import shlex
import tarfile
from contextlib import closing
from typing import NamedTuple

import pytest

from isolates import files
from isolates.pool import Pool
from isolates.shell import allowlist
from isolates.shell.errors import Unsupported
from tests.harness.server import checked
from tests.isolates.shell import generator
from tests.isolates.shell.running import LIMITS, run_in_shell
from tests.trees import describe_archive, describe_tree
from workspaces.store import Author, Store

_BATCH = 250
_AUTHOR = Author("test", "test")
_TYPES = {"directory": tarfile.DIRTYPE, "symlink": tarfile.SYMTYPE, "link": tarfile.LNKTYPE}


class Case(NamedTuple):
    folder: str  # The script starts in its child `top`, so that even `..` is the case's own.
    entries: dict
    script: str
    stdin: str

    @property
    def cwd(self):
        return f"/workspace/{self.folder}/top"


def generate(seed, number):
    rng, top = random.Random(f"{seed}/{number}"), f"/workspace/{number}/top"
    entries = generator.tree(rng, top)
    while True:
        writer = generator.Writer(rng, entries, top)
        try:
            allowlist.check(script := writer.script())
        except Unsupported:
            continue
        stdin = writer.text() * writer.maybe(0.1)
        entries = {"": ("directory", 0o755, b"")} | entries
        return Case(str(number), entries, script, stdin)


def raw(text):
    return text.encode(errors="surrogateescape")


def plant(draft, case):
    for name, (kind, mode, data) in case.entries.items():
        place = raw(f"{case.folder}/top/{name}".rstrip("/"))
        if kind == "directory":
            draft.mkdir(place, mode=mode, parents=True)
        elif kind == "file":
            draft.write(place, draft.staging.add([data]), mode=mode)
        elif kind == "symlink":
            draft.symlink(place, raw(data))
        else:
            draft.link(raw(f"{case.folder}/top/{data}"), place)


def in_the_shell(pool, store, case):
    """None if it gives up. The store has the trees of the whole batch."""
    with files.opened(store, LIMITS, writable=True) as (draft, view):
        ran = run_in_shell(
            pool, view, case.script, cwd=case.cwd, stdin=raw(case.stdin), is_attempt=True
        )
        if ran.ending.error or not view.has_plain_changes():
            return None
        return ran.stdout, ran.stderr, ran.ending.exit_code, describe_tree(draft, raw(case.folder))


def all_in_the_shell(pool, cases, path):
    with closing(Store.create(path, _AUTHOR)) as store:
        store.edit(_AUTHOR, lambda draft: [plant(draft, case) for case in cases])
        tried = [(case, in_the_shell(pool, store, case)) for case in cases]
    return [(case, answer) for case, answer in tried if answer]


def in_the_container(server, cases):
    """One command runs them all, each in a bash of its own, on stored files."""
    packed, lines = io.BytesIO(), ["mkdir out"]
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for case in cases:
            for name, (kind, mode, data) in case.entries.items():
                member = tarfile.TarInfo(f"{case.folder}/top/{name}")
                member.mode, member.type = mode, _TYPES.get(kind, tarfile.REGTYPE)
                member.size = len(data) if kind == "file" else 0
                if kind in ("symlink", "link"):
                    member.linkname = f"{case.folder}/top/" * (kind == "link") + data
                archive.addfile(member, io.BytesIO(data) if member.size else None)
            out = f"/workspace/out/{case.folder}"
            feed = f"printf %s {shlex.quote(case.stdin)} |" if case.stdin else ""
            bash = f"bash -c {shlex.quote(case.script)} >{out}.1 2>{out}.2"
            lines.append(f"cd {case.cwd}; {feed} {bash}; echo $? >{out}.status")
    workspace = server.workspace()
    checked(workspace.upload(packed.getvalue()))
    workspace.sh("\n".join(lines), backend="container")
    trees = {}
    for path, entry in describe_archive(workspace.get("/archive").content).items():
        if b"/" in path:
            trees.setdefault(path.partition(b"/")[0].decode(), {})[path] = entry
    workspace.delete()
    for case in cases:
        said = [trees["out"][raw(f"out/{case.folder}.{end}")][2] for end in ("1", "2", "status")]
        yield said[0], said[1], int(said[2]), trees[case.folder]


def difference(ours, theirs):
    paths = [p for p in {*ours[3], *theirs[3]} if ours[3].get(p) != theirs[3].get(p)]
    return [str([*side[:3], {p: side[3].get(p) for p in paths}])[:600] for side in (ours, theirs)]


@pytest.mark.container
def test_what_the_shell_answers_is_what_the_container_does(container_server, request, tmp_path):
    count, seed = int(os.environ.get("SCRIPTS", _BATCH)), request.config.getoption("--seed")
    compared, wrong = 0, []
    with closing(Pool(0)) as pool:
        for first in range(0, count, _BATCH):
            cases = [generate(seed, n) for n in range(first, min(first + _BATCH, count))]
            stood = all_in_the_shell(pool, cases, tmp_path / str(first) / "store")
            answers = in_the_container(container_server, [case for case, _ in stood])
            for (case, ours), theirs in zip(stood, answers, strict=True):
                compared += 1
                if ours != theirs:
                    wrong.append(case.folder)
                    print(f"\n#{case.folder} {case.script!r}", *difference(ours, theirs), sep="\n")
    print(f"The shell answered {compared} of {count} scripts, and {len(wrong)} differed.")

    assert wrong == []
    assert compared > count / 2
