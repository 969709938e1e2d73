"""Random changes from both sides. The store, the container and a plain directory stay equal."""

import base64
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from tests.archives import describe_tar
from tests.harness.server import checked
from tests.trees import describe_disk

pytestmark = pytest.mark.container

NAMES = st.sampled_from(["a", "b", "c d"])
PICKS = st.integers(0, 1000)
TEXT = st.text("xyz", max_size=3)
SIDES = st.sampled_from(["api", "container", "container", "job"])


class BothSides(RuleBasedStateMachine):
    """Each rule is a shell command for the model, and the same or an API call for Deskhand."""

    def __init__(self, server):
        super().__init__()
        self.model = Path(tempfile.mkdtemp())
        self.workspace = server.container_workspace()
        for path in ("a/a/a", "a/b", "b/a"):
            self.apply("api", f"mkdir -p {Path(path).parent}; printf {path} >{path}",
                       lambda path=path: self.workspace.write(path, path.encode()))  # fmt: skip

    def teardown(self):
        try:
            self.compare()
            self.restart()
            self.compare()
        finally:
            self.workspace.delete()
            shutil.rmtree(self.model)

    def choose(self, pick, *kinds):
        found = sorted(p.decode() for p, (k, *_) in describe_disk(self.model).items() if k in kinds)
        return found[pick % len(found)] if found else None

    def place(self, pick, name):
        directory = self.choose(pick // 4, "directory") if pick % 4 else None
        return f"{directory}/{name}" if directory else name

    def is_free(self, path):
        return path.encode() not in describe_disk(self.model)

    def apply(self, side, script, by_api):
        if subprocess.run(["bash", "-ec", f"umask 022; {script}"], cwd=self.model).returncode:
            raise AssertionError(f"The model refused: {script}")
        if side == "api":
            reply = by_api()
            return reply if isinstance(reply, dict) else checked(reply)
        # With a job alive, capture and push take their careful paths.
        result = self.workspace.exec(f"set -e; {'sleep 999 & ' * (side == 'job')}{script}")
        assert (result["status"], result["conflicts"]) == ("completed", []), result
        return result

    @rule(side=SIDES, pick=PICKS, name=NAMES, text=TEXT)
    def write(self, side, pick, name, text):
        path = self.place(pick, name)
        if not self.is_free(path):
            path = self.choose(pick, "file")
        if path:
            script = f"printf '{text}' >{shlex.quote(path)}"
            self.apply(side, script, lambda: self.workspace.write(path, text.encode()))

    @rule(side=SIDES, pick=PICKS, name=NAMES)
    def mkdir(self, side, pick, name):
        if self.is_free(path := self.place(pick, name)):
            script = f"mkdir {shlex.quote(path)}"
            self.apply(side, script, lambda: self.workspace.post("/fs/mkdir", path=path))

    @rule(side=SIDES, pick=PICKS, name=NAMES, to=NAMES)
    def symlink(self, side, pick, name, to):
        if self.is_free(path := self.place(pick, name)):
            script = shlex.join(["ln", "-s", to, path])
            self.apply(
                side, script, lambda: self.workspace.post("/fs/symlink", path=path, target=to)
            )

    @rule(side=SIDES, pick=PICKS)
    def remove(self, side, pick):
        if path := self.choose(pick, "file", "directory", "symlink"):
            script = f"rm -r {shlex.quote(path)}"
            self.apply(
                side, script, lambda: self.workspace.delete(f"/files/{path}", recursive=True)
            )

    @rule(side=SIDES, pick=PICKS, mode=st.sampled_from(["0700", "0755", "0777"]))
    def chmod(self, side, pick, mode):
        if path := self.choose(pick, "file", "directory"):
            script = f"chmod {mode} {shlex.quote(path)}"
            self.apply(side, script, lambda: self.workspace.post("/fs/chmod", path=path, mode=mode))

    @rule(side=SIDES, pick=PICKS, to=PICKS, name=NAMES, verb=st.sampled_from(["move", "copy"]))
    def transfer(self, side, pick, to, name, verb):
        source = self.choose(pick, "file", "directory", "symlink")
        self._transfer(side, verb, source, self.place(to, name))

    @rule(side=SIDES, pick=PICKS, to=PICKS, name=st.sampled_from(["a", "b", "m", "n"]))
    def rename_directory(self, side, pick, to, name):
        self._transfer(side, "move", self.choose(pick, "directory"), self.place(to, name))

    def _transfer(self, side, verb, source, path):
        if source and self.is_free(path) and not path.startswith(source + "/"):
            script = shlex.join([*{"move": ["mv"], "copy": ["cp", "-a"]}[verb], source, path])
            self.apply(
                side,
                script,
                lambda: self.workspace.post(f"/fs/{verb}", source=source, destination=path),
            )

    @rule(pick=PICKS, text=TEXT)
    def replace_directory(self, pick, text):
        if path := self.choose(pick, "directory"):
            quoted = shlex.quote(path)
            script = f"rm -r {quoted}; mkdir {quoted}; printf '{text}' >{quoted}/b"
            self.apply("container", script, None)

    @rule()
    def restart(self):
        checked(self.workspace.delete("/container"))

    @rule()
    def compare(self):
        result = self.workspace.exec("tar --format=pax -c .", encoding="base64")
        inside = describe_tar(base64.b64decode(result["stdout"]))
        stored = describe_tar(self.workspace.get("/archive").content)

        assert (result["revision"], inside) == (None, stored)
        assert {
            path.encode(): (kind, mode, data.encode() if kind == "symlink" else data or b"")
            for path, (kind, mode, data, _) in stored.items()
        } == describe_disk(self.model)


@pytest.mark.thorough("docker", "bubblewrap-copy]")
def test_the_store_equals_the_containers_view(server):
    run_state_machine_as_test(
        lambda: BothSides(server),
        # Shrinking would start hundreds of containers.
        settings=settings(
            max_examples=settings().max_examples // 25,
            stateful_step_count=40,
            phases=[Phase.generate],
        ),
    )
