"""One repository, used in turn by the shell and by real git."""

import pytest

from tests.isolates.shell.git import real

CHECK = "git status --porcelain; git stash list; git log --format=%s"


@pytest.mark.parametrize("version", [2, 3, 4])
def test_packs_and_indexes_of_real_git_are_read_and_kept_valid(server, tmp_path, version):
    top, workspace = tmp_path / "a", server.workspace()
    script = f"""git init -q; mkdir d
        for i in 1 2 3 4; do seq ${{i}}00 | tee d/f$i > d/g; git add .
        git commit -qm $i; done; git tag -am t t; git branch old HEAD~2; echo x >> d/g; git stash -q
        git update-index --index-version {version}; git gc -q --aggressive"""
    real.sh(script + "; touch n; git add -N n" * (version > 2), top)
    real.upload(workspace, top)
    reading = f"{CHECK}; git log -p --all --format=%H%d"
    before = workspace.show()["revision"]

    assert real.shell_sh(workspace, reading) == real.sh(reading, top)
    assert workspace.show()["revision"] == before

    writing = "git add .; git stash pop -q; git commit -qam 5; git branch -qD old; git tag -d t"
    assert real.shell_sh(workspace, writing) == real.sh(writing, top)
    audit = f"git fsck --no-dangling; git for-each-ref; {CHECK}"
    assert real.sh(audit, real.download(workspace, tmp_path / "b")) == real.sh(audit, top)


def test_an_object_is_read_across_the_pieces_of_a_pack(shell, tmp_path):
    script = """git init -q; for f in a b c; do head -c 900000 /dev/urandom > $f; done
        git add .; git commit -qm 1; git gc -q"""
    real.sh(script, top := tmp_path / "a")
    shell.upload(top)
    reading = "rm a b c; git checkout -q .; sha1sum a b c"

    assert shell.run(reading).stdout == real.sh(reading, top)


def test_a_long_path_in_an_index_of_version_4_is_read(shell, tmp_path):
    script = f"git init -q; touch {'a' * 200} b; git add .; git update-index --index-version 4"
    real.sh(script, top := tmp_path / "a")
    shell.upload(top)

    assert shell.run("git ls-files").stdout == f"{'a' * 200}\nb\n"


@pytest.mark.parametrize("damage", ["head -c 70 i", "echo DIRC", "seq 99"])
def test_a_corrupt_index_is_named(shell, damage):
    script = f"git init -q; touch a; git add a; mv .git/index i; {damage} > .git/index; git status"

    assert shell.run(script) == ("", "fatal: index file corrupt\n", 128, None)


@pytest.mark.container
@pytest.mark.parametrize("setup", ["bubblewrap-fuse", "bubblewrap-copy"])
@pytest.mark.thorough("copy")
def test_the_shell_and_the_container_take_turns(make_server, setup):
    with make_server(setup) as server:
        workspace = server.workspace()
        workspace.sh(
            "git init -q; echo 0 | tee f > g; git add .; git commit -qm 0", backend="shell"
        )
        for turn in range(1, 5):
            one, other = ("shell", "container")[:: 1 if turn % 2 else -1]
            # An edit of the same size, in the second of the index's own time.
            edit = f"echo a > f; git add f; echo {turn} > f; echo {turn} > g; git add g"
            workspace.sh(edit, backend=one)
            assert workspace.sh("git status -s", backend=other) == "MM f\nM  g\n"
            workspace.sh(f"git commit -qam {turn}", backend=other)
            workspace.sh("git gc -q; git fsck" if turn == 2 else ":", backend="container")
            assert workspace.sh("git status -s", backend=one) == ""
        assert workspace.sh("git fsck --no-dangling; git log --format=%s | xargs") == "4 3 2 1 0\n"


@pytest.mark.parametrize("pin", ["--skip-worktree", "--assume-unchanged"])
def test_an_edit_that_git_was_told_to_overlook_is_not_overwritten(server, tmp_path, pin):
    top, workspace = tmp_path / "a", server.workspace()
    script = f"""git init -q; echo 1 > a; git add a; git commit -qm 1; git branch old
        echo 2 > a; git commit -qam 2; git update-index {pin} a; echo local > a"""
    real.sh(script, top)
    real.upload(workspace, top)

    assert real.shell_sh(workspace, "git checkout old || git status -s; cat a") == "local\n"


def test_a_commit_outlives_a_restart(server):
    workspace = server.workspace()
    real.shell_sh(workspace, "git init; echo a > a; git add a; git commit -m kept")
    server.stop()
    server.start()

    assert real.shell_sh(workspace.using(server.api), CHECK) == "kept\n"


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("git rebase main", "`git rebase`"),
        ("git log --follow a 2>/dev/null || true", "`git log --follow`"),
        ("git commit", "editor"),
        ("git clone git@example.test:a.git", "other than HTTP"),
        ("git config core.autocrlf true; git status", "core.autocrlf"),
        ("git config 'url.http://u:pw@h/.insteadOf' x; git status", "url.http://h/.insteadof"),
        ("git remote add o x; git config --add remote.o.url y; git push o", "several URLs"),
        ("GIT_DIR=x git status", "GIT_DIR"),
        ("echo /etc > .git/objects/info/alternates; git log", "alternates"),
        ("git init -q inner; git add .", "submodules"),
    ],
)
def test_what_it_lacks_is_named(shell, script, named):
    done = shell.run(f"git init -q; {script}")

    assert (done.exit_code, done.error.code) == (129, "ENOTSUP")
    assert named in done.stderr
    assert '"backend": "container"' in done.stderr


def test_hooks_never_run(shell):
    script = """git init -q; echo 'touch ran; exit 1' > .git/hooks/pre-commit; chmod +x .git/hooks/*
        git commit -q --allow-empty -m one && ls"""

    assert shell.run(script) == ("", "", 0, None)
