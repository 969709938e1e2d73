"""Running a server as an ordinary user, who cannot read the checkout or root's cache."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from computerd.image.cache import ImageCache
from tests.harness.server import Server
from tests.parts import NOBODY, ROOT, install, need_program


@contextmanager
def public_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="deskhand-public-"))
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        subprocess.run(["chmod", "-R", "u+rwX", folder], check=False)
        shutil.rmtree(folder)


def install_wheel(folder: Path) -> str:
    """Returns the `deskhand` command."""
    build = [need_program("uv"), "build", "-q", "--out-dir", folder / "dist"]
    subprocess.run(build, check=True, cwd=ROOT)
    (wheel,) = (folder / "dist").glob("*.whl")
    return str(install(wheel, folder / "wheel"))


def copy_cache(cache: Path, folder: Path) -> Path:
    images = ImageCache(str(folder / "cache"))
    images.folder.mkdir(parents=True)
    shutil.copy2(ImageCache(str(cache)).archive, images.archive)
    subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", folder / "cache"], check=True)
    return folder / "cache"


def run_as_nobody(server: Server, command: str, runtime: str) -> None:
    groups = "--clear-groups"
    if runtime == "docker":
        host = server.environment.get("DOCKER_HOST", "/var/run/docker.sock")
        groups = f"--groups={os.stat(host.removeprefix('unix://')).st_gid}"
    os.chown(server.folder, NOBODY, NOBODY)
    server.environment |= {"HOME": str(server.folder), "PATH": "/usr/bin:/bin"}
    identity = [f"--reuid={NOBODY}", f"--regid={NOBODY}", groups]
    server.command = [need_program("setpriv"), *identity, command]
