"""Real git on the host, as a person uses it."""

import os
import subprocess

from tests.harness.server import checked
from tests.parts import need_program

_PLAIN = {
    **{f"GIT_{who}_NAME": "Test" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "test@example.test" for who in ("AUTHOR", "COMMITTER")},
    **dict.fromkeys(("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"), os.devnull),
    "GIT_TERMINAL_PROMPT": "0",
    "no_proxy": "*",
}


def git(folder, script, ok=True):
    need_program("git")
    folder.mkdir(parents=True, exist_ok=True)
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=os.environ | _PLAIN, capture_output=True, text=True
    )
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    return done.stdout.strip() if ok else done.stderr


def commits(count, name="f"):
    return f"for n in $(seq {count}); do echo $n >> {name}; git add .; git commit -qm $n; done"


class Artifact:
    def __init__(self, workspace, name="site", **fields):
        self.workspace, self.route = workspace, f"/artifacts/{name}"
        self.made = checked(workspace.post("/artifacts", name=name, **fields))
        self.remote = self.made["remote"]
        self.url = self.url_with(self.made["token"])

    def url_with(self, token):
        return self.remote.replace("://", f"://anyone:{token}@")

    def token(self, **fields):
        return checked(self.workspace.post(f"{self.route}/tokens", **fields))

    @property
    def refs(self):
        return checked(self.workspace.get(self.route))["refs"]

    def fill(self, folder, count=1):
        git(folder, f"git init -qb main; {commits(count)}; git remote add origin {self.url}")
        return git(folder, "git push -qu origin main; git rev-parse HEAD")
