"""Where an image lives: one tar file, and the unpacked copies that bubblewrap runs."""

import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path

from computerd import linux
from primitives.errors import DeskhandError
from workspaces.store import locks

RECIPE = Path(__file__).parent
_RECIPE_FILES = ("packages.txt", "requirements.txt", "configure.sh")
BUILD_LOCK = "build.lock"
ID_RANGE = 65536
STANDARD = "debian-12"  # Layers made on one build of the standard image fit any other of this kind.
_HOST_FILES = {
    "hostname": "deskhand\n",
    "hosts": "127.0.0.1 localhost deskhand\n::1 localhost\n",
    "resolv.conf": "",
}


def missing_image(name: str = "") -> DeskhandError:
    what = f"The image {name}" if name else "The sandbox image"
    return DeskhandError("ENOIMAGE", f"{what} is not on the server. Run `deskhand image build`.")


class ImageCache:
    """Each recipe has a folder, and so has each tar file that an admin names instead."""

    def __init__(self, cache_dir: str, named: str = "", *, is_exact: bool = False) -> None:
        """Unless `is_exact`, an image from an older recipe serves until this one is built."""
        self._named = named
        key = b"".join((RECIPE / name).read_bytes() for name in _RECIPE_FILES)
        digest = hashlib.sha256(os.fsencode(named) or key).hexdigest()[:12]
        self.folder = Path(cache_dir, "images", digest)
        if not (named or is_exact or (self.folder / "rootfs.tar").exists()):
            built = Path(cache_dir, "images").glob("*/rootfs.tar")
            newest = max(built, key=lambda path: path.stat().st_mtime, default=None)
            self.folder = newest.parent if newest else self.folder
        self.archive = Path(named) if named else self.folder / "rootfs.tar"

    @property
    def version(self) -> str:
        """It changes with each build, so that a copy in use is never replaced."""
        return f"{self.folder.name}-{int(self.require_archive().stat().st_mtime):x}"

    @property
    def id(self) -> str:
        return f"{'tar' if self._named else STANDARD} {self.version}"

    def find_unpacked(self, version: str, first_id: int | None) -> Path | None:
        """Finds a copy of any image, such as the one that an upgrade has replaced."""
        owner = os.geteuid() if first_id is None else first_id
        root = self.folder.with_name(version.partition("-")[0]) / f"{version}-{owner}"
        return root if root.exists() else None

    def require_archive(self) -> Path:
        if self.archive.is_file():
            return self.archive
        if not self._named:
            raise self._not_built()
        raise DeskhandError(
            "ENOIMAGE",
            "Under bubblewrap, an image (DESKHAND_CONTAINER_IMAGE, or a backend's own) must be the "
            f"absolute path of a tar file with a root file system, and {self._named} is none.",
        )

    @property
    def progress_file(self) -> Path:
        """It holds the step that a build has reached."""
        return self.folder / "progress"

    @property
    def failure_file(self) -> Path:
        return self.folder / "failure"

    def _not_built(self) -> DeskhandError:
        try:
            step = self.progress_file.read_text()
        except OSError:
            return missing_image()
        if locks.is_held(self.folder / BUILD_LOCK):
            message = f"The sandbox image is being built: {step}. Try again in a minute or two."
            return DeskhandError("ENOIMAGE", message)
        cause = "Its build was interrupted"
        with suppress(OSError):
            cause = self.failure_file.read_text().removesuffix(".")
        message = f"There is no sandbox image. {cause}. Run `deskhand image build`."
        return DeskhandError("ENOIMAGE", message)

    def unpacked(self, first_id: int | None) -> Path:
        """Returns a copy whose owners start at `first_id`, or that belongs to this user."""
        root = self.folder / f"{self.version}-{os.geteuid() if first_id is None else first_id}"
        if root.exists():
            return root
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        with locks.held(self.folder / "unpack.lock"):
            if not root.exists():
                _unpack(self.archive, root.with_suffix(".partial"), first_id).rename(root)
        return root


def _unpack(archive: Path, root: Path, first_id: int | None) -> Path:
    linux.run("rm", "-rf", root)
    root.mkdir()
    skipped = ("--anchored", "--exclude=./dev/*", "--exclude=dev/*")
    linux.run("tar", "-xpf", archive, "-C", root, "--numeric-owner", *skipped)
    root.chmod(0o755)
    for name in ("workspace", "run/deskhand", "proc", "dev", "etc", "tmp", "root"):
        (root / name).mkdir(parents=True, exist_ok=True)
    # Docker supplies these itself.
    for name, text in _HOST_FILES.items():
        (root / "etc" / name).unlink(missing_ok=True)
        (root / "etc" / name).write_text(text)
        (root / "etc" / name).chmod(0o644)
    if first_id is not None:
        _shift(str(root), first_id)
        for directory, directories, files in os.walk(root):
            for name in directories + files:
                _shift(os.path.join(directory, name), first_id)
    # A power cut must not leave a half-written image under the final name.
    linux.run("sync", "-f", root)
    return root


def _shift(path: str, first_id: int) -> None:
    seen = os.lstat(path)
    if seen.st_uid < ID_RANGE:  # A hard link is met more than once.
        os.lchown(path, first_id + seen.st_uid, first_id + seen.st_gid % ID_RANGE)
        if seen.st_mode & (stat.S_ISUID | stat.S_ISGID):
            os.chmod(path, stat.S_IMODE(seen.st_mode))
