import pytest

from tests.client.fuse.mounted import Mounted, sh
from tests.harness.waiting import eventually
from tests.parts import need_program

GIT = "git -c user.name=a -c user.email=a@example.test"


@pytest.mark.container
def test_a_save_by_rename_git_and_grep_work_while_an_agent_edits(container_server, tmp_path):
    need_program("git")
    server, workspace = container_server, container_server.container_workspace()
    workspace.sh(
        "mkdir src; for n in 1 2 3; do echo needle $n > src/$n; done; git init -q; "
        "printf '#!/bin/sh\\nexit 1\\n' > hook; chmod +x hook; "
        f"git add .; {GIT} commit -qm first; cp hook .git/hooks/pre-commit"
    )
    loop = "while sleep 0.1; do echo needle $((++n + 9)) > /tmp/3; cp /tmp/3 t; mv t src/3; done"
    agent = workspace.exec(loop, background=True)["id"]
    with Mounted(tmp_path, server.url, server.admin_token, workspace.name) as mount:
        seen = set()

        def works_on_two_versions():
            sh("sed -i 's/$/ mine/' src/1", mount.folder)
            assert " M src/1" in sh("git status --short -uno", mount.folder).splitlines()
            found = sorted(sh("grep -r needle src", mount.folder).splitlines())
            assert [line[:12] for line in found] == [f"src/{n}:needle" for n in "123"]
            seen.add(found[2])
            return len(seen) == 2

        eventually(works_on_two_versions)
        workspace.post(f"/executions/{agent}/kill").raise_for_status()
        workspace.outcome(agent)
        sh(f"{GIT} commit -qm second src/1", mount.folder)  # The agent's hook would refuse it.
        assert workspace.sh("git fsck; git show HEAD:src/1").startswith("needle 1 mine")
        assert "was not saved" not in mount.log
