"""Builds the sandbox image: by its Dockerfile if a registry answers, else from packages."""

import asyncio
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from computerd import apparmor, linux
from computerd.docker_engine import REPOSITORY, Engine, engine_errors
from computerd.image.cache import BUILD_LOCK, RECIPE, ImageCache
from computerd.spec import Options
from primitives.errors import DeskhandError
from workspaces.store import locks

Say = Callable[[str], None]
_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_NODE = "/opt/node"
_PIP = (
    "pip --isolated install -q --break-system-packages --no-cache-dir --no-index "
    "--no-warn-script-location --root-user-action=ignore"
)


def build(options: Options, say: Say, *, method: str, mirror: str, force: bool) -> Path:
    cache = ImageCache(options.cache_dir, is_exact=True)
    cache.folder.mkdir(0o700, parents=True, exist_ok=True)

    def report(line: str) -> None:
        say(line)
        if line.startswith(("[", "Step ")):
            cache.progress_file.write_text(line[:100])

    with locks.held(cache.folder / BUILD_LOCK):
        if cache.archive.exists() and not force:
            return cache.archive
        cache.failure_file.unlink(missing_ok=True)
        cache.progress_file.write_text("starting")
        try:
            _build(options, partial := cache.folder / "partial.tar", report, method, mirror)
        except DeskhandError as error:
            cache.failure_file.write_text(error.message)
            raise
        linux.run("sync", partial)
        return partial.rename(cache.archive)


def _build(options: Options, archive: Path, say: Say, method: str, mirror: str) -> None:
    if method != "packages":
        try:
            return _from_dockerfile(Engine(options), archive, say)
        except DeskhandError as error:
            if method != "auto":
                raise
            say(f"Building from packages instead of the Dockerfile. {error}")
    return _from_packages(archive, say, mirror)


def pull(docker: Engine, say: Say, *, force: bool) -> None:
    if docker.has_image(docker.options.image) and not force:
        return
    say(f"Pulling {docker.options.image}")
    with engine_errors():
        docker.client.images.pull(docker.options.image)


def _from_dockerfile(docker: Engine, archive: Path, say: Say) -> None:
    if reason := docker.why_unavailable():
        raise DeskhandError("EUNAVAILABLE", f"Docker: {reason}.")
    tag = f"{REPOSITORY}:build"
    with engine_errors():
        steps = docker.client.api.build(
            str(RECIPE), tag=tag, forcerm=True, decode=True, network_mode="host"
        )
        for step in steps:
            if "error" in step:
                raise DeskhandError("EUNAVAILABLE", f"Docker: {step['error']}")
            if line := step.get("stream", "").rstrip():
                say(line)
        container = docker.client.containers.create(tag, "true")
        try:
            with archive.open("wb") as file:
                file.writelines(container.export())  # type: ignore[arg-type]
        finally:
            container.remove()
            docker.client.images.remove(tag)


def _from_packages(archive: Path, say: Say, mirror: str) -> None:
    program = linux.which("mmdebstrap") or ""
    needed = {
        "mmdebstrap": program,
        "debian-archive-keyring": _KEYRING.exists(),
        "uidmap": os.geteuid() == 0 or linux.which("newuidmap"),
    }
    if missing := " ".join(name for name, is_there in needed.items() if not is_there):
        message = f"It needs a Docker engine with a registry, or `apt install {missing}`."
        raise DeskhandError("EUNAVAILABLE", message)
    with _scratch(archive.with_name("scratch")) as scratch:
        say("[1/3] Fetching Node.js 22 from conda-forge")
        node = _fetch_node(scratch)
        say("[2/3] Fetching Python packages")
        wheels = _fetch_wheels(scratch)
        recipe = shutil.copy(RECIPE / "configure.sh", scratch)
        say("[3/3] Installing Debian 12 with mmdebstrap (about a minute)")
        hooks = [
            f"tar-in {shlex.quote(str(node))} /opt",
            f'for n in node npm npx corepack; do ln -s {_NODE}/bin/$n "$1/usr/local/bin"; done',
            # Global packages go where the PATH already looks.
            f'echo prefix=/usr/local >"$1{_NODE}/lib/node_modules/npm/npmrc"',
            f"tar-in {shlex.quote(str(wheels))} /tmp",
            f'chroot "$1" sh -c "{_PIP} /tmp/wheels/* && rm -r /tmp/wheels"',
            f"upload {shlex.quote(str(recipe))} /tmp/configure.sh",
            'chroot "$1" sh -c "sh /tmp/configure.sh && rm /tmp/configure.sh"',
            # mmdebstrap copies these from the host.
            'rm -f "$1/etc/resolv.conf" "$1/etc/hostname"',
        ]
        command = [
            *(*apparmor.launcher(), program, "--variant=minbase", "--format=tar"),
            "--include=" + ",".join((RECIPE / "packages.txt").read_text().split()),
            *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("man", "locale")),
            *(f"--customize-hook={hook}" for hook in hooks),
            *("bookworm", str(archive), *filter(None, [mirror])),
        ]
        if _run_in_scratch(command, scratch, say):
            message = "mmdebstrap failed, and the build's output says why."
            raise DeskhandError("EUNAVAILABLE", message)


@contextmanager
def _scratch(link: Path) -> Iterator[Path]:
    """The folder lies outside the cache, because without root the hooks run as other users. The
    link leads the next build to what a killed one has left."""
    if link.is_symlink():
        shutil.rmtree(link.readlink(), ignore_errors=True)
        link.unlink()
    link.symlink_to(folder := Path(tempfile.mkdtemp(prefix="deskhand-image-")))
    try:
        folder.chmod(0o755)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _run_in_scratch(command: list[str], scratch: Path, say: Say) -> int:
    """However this process ends, the command's whole group gets SIGTERM and can tidy up. Its mounts
    never show on the host: mmdebstrap sees to that by itself only without root."""
    (temporary := scratch / "tmp").mkdir()
    temporary.chmod(0o1777)
    wrappers = ["setpriv", "--pdeathsig", "TERM", "timeout", "0"]
    wrappers += ["unshare", "--mount"] * (os.geteuid() == 0)
    reading, writing = os.pipe()
    with (
        open(reading, errors="replace") as output,
        subprocess.Popen(
            [*wrappers, *command],
            env=os.environ | {"TMPDIR": str(temporary)},
            stdin=subprocess.DEVNULL,
            stdout=writing,
            stderr=writing,
            pass_fds=[reading],  # SIGPIPE would otherwise end its tidying.
        ) as process,
    ):
        os.close(writing)
        try:
            for line in output:
                say("  " + line.rstrip()[:120])
        except BaseException:
            process.terminate()
            output.read()
            raise
    return process.returncode


def _fetch_wheels(scratch: Path) -> Path:
    """The host's pip fetches them, since it knows the host's proxy, index and certificates."""
    tags = ("manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 37)))
    try:
        linux.run(
            *(sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:"),
            *("--python-version=3.11", *(f"--platform={tag}_{platform.machine()}" for tag in tags)),
            *("-r", RECIPE / "requirements.txt", "-d", scratch / "wheels"),
        )
    except DeskhandError as error:
        message = f"pip could not fetch the Python packages from its index. {error.message}"
        raise DeskhandError(error.code, message) from error
    linux.run(
        "tar", "-cf", scratch / "wheels.tar", "-C", scratch, "--owner=0", "--group=0", "wheels"
    )
    return scratch / "wheels.tar"


def _fetch_node(scratch: Path) -> Path:
    import rattler

    async def install() -> None:
        host = rattler.VirtualPackage.detect()
        gateway = rattler.Gateway(cache_dir=scratch / "index")
        found = await rattler.solve(["conda-forge"], ["nodejs=22"], gateway, virtual_packages=host)
        await rattler.install(
            found,
            scratch / "node",
            cache_dir=scratch / "packages",
            show_progress=False,
            alternative_target_prefix=_NODE,
        )

    try:
        asyncio.run(install())
    except Exception as error:  # rattler's errors share no narrower base.
        raise DeskhandError("EUNAVAILABLE", f"Node.js could not be fetched: {error}") from error
    archive = scratch / "node.tar"
    unused = ("--exclude=*.a", "--exclude=conda-meta")
    linux.run("tar", "-cf", archive, "-C", scratch, "--owner=0", "--group=0", *unused, "node")
    return archive
