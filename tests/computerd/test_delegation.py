"""Which processes a starting server moves. `make test-vm` moves them in real control groups."""

import os
import subprocess

import pytest

from computerd.runtimes import delegation


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_group_is_left_alone_if_it_holds_another_program(tmp_path, monkeypatch, is_shared):
    vacated = []
    monkeypatch.setattr(delegation, "_own", lambda: tmp_path)
    monkeypatch.setattr(delegation, "_SYSTEMD", tmp_path / "no-systemd")
    monkeypatch.setattr(delegation, "_vacate", vacated.append)
    (tmp_path / "cgroup.type").touch()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        members = [os.getppid(), os.getpid(), *[other.pid] * is_shared]
        (tmp_path / "cgroup.procs").write_text("\n".join(map(str, members)))
        delegation.enter_leaf()

    assert vacated == ([] if is_shared else [tmp_path])
