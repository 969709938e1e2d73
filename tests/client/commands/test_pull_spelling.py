"""Names that differ in a workspace, and are one name on the local disk."""

import os
import unicodedata
from functools import partial

import pytest

from deskhand.folders import pull
from deskhand.folders.disk import Folder
from deskhand.folders.filters import leaving_out
from deskhand.folders.spelling import Spelling, aliases
from deskhand.folders.trees import Item
from tests.archives import member, tar_of
from tests.client.commands.disks import ignoring_case, lay_out

FILES = {
    ".GIT/config": "theirs",
    "Makefile": "upper",
    "makefile": "lower",
    "Src/a": "1",
    "src/b": "2",
    "sub/.Git/hooks/pre-commit": "theirs",
    "sub/kept": "kept",
}


@pytest.fixture
def disk(tmp_path):
    with ignoring_case(tmp_path) as top:
        yield top


@pytest.fixture
def filled(workspace):
    workspace.upload(tar_of(*(member(path, text.encode()) for path, text in FILES.items())))


def contents(top):
    return {str(p.relative_to(top)): p.read_text() for p in top.rglob("*") if p.is_file()}


@pytest.mark.parametrize("flags", [(), ("--delete",)])
def test_every_spelling_is_excluded_and_clashes_are_reported(cli, name, filled, disk, flags):
    own = {".git/config": "mine", "sub/deep/.GIT/config": "mine too"}
    lay_out(disk, own | {"makefile": "old"})
    told = cli("pull", name, disk, "--exclude", ".git", *flags, code=1).err

    assert contents(disk) == own | {"makefile": "lower", "Src/a": "1", "sub/kept": "kept"}
    assert "Makefile: This disk cannot tell its name from makefile" in told
    assert "src: This disk cannot tell its name from Src" in told


def test_a_dry_run_says_the_same_and_leaves_nothing(remote, filled, disk):
    dry = pull(remote, disk / "new" / "out", exclude=".git", dry_run=True)
    assert os.listdir(disk) == []

    assert pull(remote, disk / "new" / "out", exclude=".git") == dry
    assert [skip.path for skip in dry.skipped] == ["makefile", "src"]


def test_a_disk_that_heeds_case_gets_every_name(remote, filled, tmp_path):
    assert pull(remote, tmp_path / "out", exclude=".git").ok
    assert contents(tmp_path / "out") == FILES


@pytest.mark.parametrize(
    ("disks_name", "name", "other"),
    [
        (partial(unicodedata.normalize, "NFD"), "cl\u00e9", "cle\u0301"),
        (lambda name: name.replace("\u200c", ""), ".git", ".g\u200cit"),
        (lambda name: name.rstrip("."), ".git", ".git."),
    ],
)
def test_other_differences_that_disks_ignore(disks_name, name, other):
    spelling = Spelling(lambda _, one, two: disks_name(one) == disks_name(two))
    leave_out = spelling.filter(partial(leaving_out, name, [], "/workspace"))
    source = dict.fromkeys((name, other, name.upper()), Item("file", 0o644, 0))
    left = spelling.without_clashes(source, lambda _: set())

    assert [leave_out(path) is not None for path in source] == [True, True, False]
    assert [isinstance(left[path], Item) for path in source] == [True, False, True]


def test_a_name_that_is_found_but_not_listed_is_refused(tmp_path):
    lay_out(tmp_path, {".git/config": "", "GIT~1/config": ""})
    with Folder(tmp_path) as folder:
        judge = aliases(folder, lambda _: {".git"})  # As FAT lists it.

        assert (judge(".git"), judge("new"), judge("GIT~1").is_failure) == (None, None, True)
