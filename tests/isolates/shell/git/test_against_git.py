"""Every sequence runs in the shell and in this machine's git."""

import random
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from isolates import files
from isolates.limits import Limits
from isolates.shell.git import linediff
from tests.isolates.shell.git import real
from tests.isolates.shell.git.in_process import Shell
from tests.parts import need_program
from tests.trees import describe_disk
from workspaces.store import Author, Store, line_merge

_LINES = (Path(__file__).parent / "sequences.txt").read_text().splitlines()
SEQUENCES = dict(line.split(": ", 1) for line in _LINES if not line.startswith("#"))
PRELUDE = r"""
c() { git add -A; git commit -qm "$1"; }
fork() { git checkout -qb side; echo s >> b; c side; git checkout -q main; echo m >> a; c main; }
clash() {
    git checkout -qb side; sed -i s/^5$/side/ a; echo s >> b; c side
    git checkout -q main; sed -i s/^5$/main/ a; c main; git merge side
}
"""
START = r"""
git init -q; seq 20 > a; echo b > b; mkdir src
printf 'def f():\n    return 1\n\n\ndef g():\n    x = 1\n    y = 2\n    return 2\n' > src/m.py
c first
"""
# This is what real git makes of a result. It fails outside a repository, on both sides alike.
AUDIT = "git for-each-ref && git ls-files -s && git status -sb"


@pytest.fixture(scope="module")
def started(pool, tmp_path_factory):
    """Each side runs START once, into a store and a directory. No test changes either."""
    need_program("git")
    folder, author = tmp_path_factory.mktemp("started"), Author("test", "test")
    real.sh(f"{PRELUDE}{START}rm .git/hooks/*", folder / "real")

    def start(draft):
        view = files.Files(draft, None, Limits(), writable=True)
        assert Shell(pool, draft, view).run(PRELUDE + START) == ("", "", 0, None)

    with closing(Store.create(folder / "w" / "store", author)) as store:
        store.edit(author, start)
        yield store, folder / "real"


def result(top, check=":"):
    found = describe_disk(top)
    audit = real.run(f"{check} && {AUDIT}", top)
    assert audit.returncode == 0 or not (top / ".git").exists(), audit.stderr
    return {p: found[p] for p in found if b".git" not in p.split(b"/")}, audit.stdout


def compare(shell, tmp_path, script):
    top = tmp_path / "real" / "workspace"
    theirs, ours = real.run(script, top), shell.run(script)

    assert ours.error is None
    assert ours.stdout == theirs.stdout.replace(bytes(top), b"/workspace").decode(errors="replace")
    assert ours.exit_code == theirs.returncode
    copy = shell.download(tmp_path / "ours" / "workspace")
    assert result(copy, "git fsck --strict --no-dangling") == result(top)


@pytest.mark.parametrize("name", [name for name in SEQUENCES if name.startswith("bare")])
def test_a_sequence_from_nothing_gives_the_same_output_files_and_ids(shell, tmp_path, name):
    compare(shell, tmp_path, SEQUENCES[name])


@pytest.mark.parametrize("name", [name for name in SEQUENCES if not name.startswith("bare")])
def test_a_sequence_gives_the_same_output_files_and_ids(pool, started, tmp_path, name):
    store, directory = started
    shutil.copytree(directory, tmp_path / "real" / "workspace")
    with files.opened(store, Limits(), writable=True, scratch=True) as (draft, view):
        compare(Shell(pool, draft, view), tmp_path, PRELUDE + SEQUENCES[name])


def test_a_tangled_history_is_drawn_and_ordered_alike(shell, tmp_path):
    chance, script = random.Random(1), PRELUDE + START
    script += "for b in 0 1 2 3 4; do git branch b$b; done\n"
    for step in range(40):
        script += f"export GIT_COMMITTER_DATE='{1700001000 + step} +0000'\n"
        script += f"git checkout -q b{chance.randrange(5)}; "
        merge = f"git merge -q --no-ff b{chance.randrange(5)}\n"
        script += merge if chance.random() < 0.4 else f"echo {step} > f{step}; c {step}\n"

    compare(shell, tmp_path, script + "git log --graph --oneline --all; git log --oneline b1...b2")


def test_random_ignore_files_hide_the_same_paths(shell, tmp_path):
    chance, script = random.Random(3), "git init -q\n"
    steps = ["a", "b", "*", "**", "***", "?", "a*", "[ab]", "[!a]", "[[:alpha:]]", "\\a", "[a"]
    for number in range(40):
        script += f"mkdir -p {number}/a/b; cd {number}; touch b ab a/a a/é a/b/a a/b/b\n"
        for file in (".gitignore", ".gitignore", "a/.gitignore"):
            body = "/".join(chance.choices(steps, k=chance.randint(1, 3)))
            line = chance.choice(["", "", "/", "!"]) + body + chance.choice(["", "", "/", " "])
            script += f"echo '{line}' >> {file}\n"
        script += "cd ..\n"

    compare(shell, tmp_path, script + "git status -s -uall --ignored")


def edited(chance, lines):
    pool, lines = ["", "}", "    return x", "def f():", "    if x:", "        y()"], list(lines)
    for _ in range(chance.randint(1, 4)):
        at = chance.randint(0, len(lines))
        new = [
            chance.choice([*pool, f"v{chance.randrange(99)}"]) for _ in range(chance.randrange(5))
        ]
        lines[at : at + chance.randrange(3)] = new
    return lines


def test_random_edits_are_diffed_and_merged_as_git_does(tmp_path):
    chance, top, cases = random.Random(7), tmp_path / "r", {}
    for number in range(400):
        base = edited(
            chance, edited(chance, [f"line {number} {n}" for n in range(chance.randrange(12))])
        )
        versions = base, edited(chance, base), edited(chance, base)
        cases[f"f{number:03}"] = ["".join(f"{line}\n" for line in v).encode() for v in versions]
    real.sh("git init -q", top)
    for side, before in ((0, ":"), (2, "git checkout -qb side"), (1, "git checkout -q main")):
        real.sh(before, top)
        for name, versions in cases.items():
            (top / name).write_bytes(versions[side])
        real.sh("git add .; git commit -qm x", top)
    patches = real.sh("git diff HEAD~ HEAD", top).split("diff --git a/")[1:]
    real.run("git merge side", top)

    assert len(patches) > 300
    for patch in patches:
        hunks = linediff.Comparison(*cases[patch[:4]][:2]).hunks(3)
        assert b"".join(hunks).decode() == patch.split("\n", 4)[4]
    for name, versions in cases.items():
        merged, _ = line_merge.merge_lines(*versions, (b"HEAD", b"side"), "")
        assert merged.decode() == (top / name).read_text(), versions
