import subprocess
import sys
from contextlib import closing

import pytest

from isolates.shell.errors import Doubt
from isolates.shell.routing import Situation, plan
from isolates.shell.terrain import Terrain
from workspaces.store import Author, Store

AUTHOR = Author("test", "test")


@pytest.fixture
def route(tmp_path):
    def decide(script, files=()):
        def fill(draft):
            for path, text in ({"r/.git/HEAD": "", "r/src/a": ""} | dict(files)).items():
                content = draft.staging.add([text.encode()])
                draft.write(path.encode(), content, mode=0o755, parents=True)

        with closing(Store.create(tmp_path / "w" / "store", AUTHOR)) as store:
            store.edit(AUTHOR, fill)
            terrain = Terrain(store.tree())
            return plan(script, Situation(terrain, "/workspace/r", {}, 0, 1000, False))

    return decide


@pytest.mark.parametrize(
    ("script", "writes", "uses_network"),
    [
        ("git status; git diff --stat; git log --oneline -5 | cat; git branch -a", False, False),
        ("git stash list; git config user.name; git remote -v; git tag", False, False),
        ('cd src && git add -A && git commit -m "At $(date)"', True, False),
        ("git config user.name Ann; git branch x", True, False),
        ("git clone --depth 1 https://example.test/a.git ../a", True, True),
        ("git push -u origin HEAD", True, True),
    ],
)
def test_everyday_git_stays_in_the_shell(route, script, writes, uses_network):
    files = {
        "r/.git/hooks/pre-push.sample": "",
        "r/.gitattributes": "* text=auto",
        "s/.gitmodules": "",
    }
    found = route(script, files)

    assert (found.writes, found.uses_network) == (writes, uses_network)


@pytest.mark.parametrize(
    ("script", "files", "reason"),
    [
        ("git rebase main", {}, "`git rebase`"),
        ("git add -p", {}, "`git add -p`"),
        ("git log --format=%GK", {}, "--format"),
        ("git commit --amend", {}, "editor"),
        ("git config --global user.name A", {}, "--global"),
        ("git -c core.autocrlf=true add .", {}, "autocrlf"),
        ("GIT_INDEX_FILE=x git add .", {}, "GIT_INDEX_FILE"),
        ("git -C /tmp status", {}, "outside"),
        ("git clone git@example.test:a.git", {}, "HTTP"),
        ("git clone http://localhost:8000/a.git", {}, "in the container"),
        ("git remote add o ../other; git push o", {}, "HTTP"),
        ("echo x > .git/hooks/pre-commit; git commit -m x", {}, "steer"),
        ("git pull", {"r/.git/config": '[remote "origin"]\nurl = ssh://a.test/a'}, "HTTP"),
        ("cd src; git commit -m x", {"r/.git/hooks/pre-commit": ""}, "hooks"),
        ("git commit -m x", {"r/.git/config": "[core]\nhooksPath = .husky"}, "hooks"),
        ("git status", {"r/.git/config": "[core]\nsparseCheckout = true"}, "sparsecheckout"),
        ("git status", {"r/.git/config": "[core"}, "bad config"),
        ("git add .", {"r/src/.gitattributes": "*.bin filter=lfs"}, "attributes"),
        ("git status", {"r/.gitmodules": ""}, "gitmodules"),
        ("git add .", {"r/src/.git/HEAD": ""}, "others inside"),
        ("git status", {"r/.git/worktrees/w/HEAD": ""}, "work trees"),
        ("git status", {"r/.git/rebase-merge/onto": ""}, "rebase"),
        ("git status", {"r/.git/index": "x" * (5 << 20)}, "too large"),
        ("git add .", {"r/data": "x" * (65 << 20)}, "r/data is too large"),
        ("git config --add remote.o.url https://a.test/b", {}, "several URLs"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_container_takes_what_might_differ(route, script, files, reason):
    with pytest.raises(Doubt, match=reason):
        route(script, files)


def test_the_router_does_not_load_dulwich():
    code = "import sys, isolates.shell.routing; print('dulwich' in sys.modules)"

    assert subprocess.check_output([sys.executable, "-c", code]) == b"False\n"
