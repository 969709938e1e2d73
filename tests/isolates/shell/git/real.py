"""This machine's git, set up as the container's is."""

import io
import subprocess
import tarfile

from tests.harness.server import checked

DATES = {"GIT_AUTHOR_DATE": "1700000000 +0100", "GIT_COMMITTER_DATE": "1700000100 -0330"}
_SETTINGS = {
    "user.name": "Agent",
    "user.email": "agent@deskhand.invalid",
    "init.defaultBranch": "main",
    "safe.directory": "*",
}
ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "TZ": "UTC", **DATES}


def run(script, top, data=b""):
    top.mkdir(parents=True, exist_ok=True)
    system = top.parent / "gitconfig"
    lines = ("[{}]\n{} = {}\n".format(*key.split("."), value) for key, value in _SETTINGS.items())
    system.write_text("".join(lines))
    return subprocess.run(
        ["bash", "-c", script],
        cwd=top,
        env=ENVIRONMENT | {"GIT_CONFIG_SYSTEM": str(system)},
        input=data,
        capture_output=True,
        umask=0o022,
        timeout=100,
    )


def sh(script, top, data=b""):
    done = run(f"set -e; {script}", top, data)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode(errors="replace")


def upload(workspace, top):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path in top.iterdir():
            archive.add(path, path.name)
    checked(workspace.upload(packed.getvalue()))


def download(workspace, top):
    top.mkdir(parents=True)
    archive = workspace.get("/archive").content
    subprocess.run(["tar", "-xf", "-", "-C", top], input=archive, check=True)
    return top


def shell(workspace, script, **fields):
    return workspace.exec(script, backend="shell", env=DATES, timeout_ms=100_000, **fields)


def shell_sh(workspace, script):
    reply = shell(workspace, f"set -e; {script}")
    assert reply["status"] == "completed", reply["stderr"]
    return reply["stdout"]
