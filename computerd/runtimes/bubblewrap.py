"""Containers on bubblewrap, for hosts without an engine. Container root is never host root."""

import json
import os
import resource
import secrets
import subprocess
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path

import psutil

from computerd import apparmor, linux, seccomp
from computerd.files.volume import Volume, remove_tree
from computerd.image.cache import ID_RANGE, ImageCache
from computerd.inside.agent import CONTROL
from computerd.inside.home import USER_HOME
from computerd.runtimes import cgroups
from computerd.runtimes.runtime import (
    AGENT,
    CAPABILITIES,
    ENVIRONMENT,
    HOSTNAME,
    MEMINFO,
    PATH,
    Runtime,
)
from computerd.spec import Options
from computerd.system import cache as layer_cache
from computerd.system import overlay
from computerd.system.layers import Layer
from primitives.errors import DeskhandError
from workspaces.store import locks

_RECORD = "cgroups.json"
_STAGE = "/sys"  # It is always there, and holds nothing that bwrap needs.
_LOG = "bubblewrap.log"
_SYSTEM = ("/usr", "/bin", "/lib", "/lib64")
_NAMESPACES = ("--unshare-all", "--unshare-user", "--die-with-parent", "--new-session")
# A directory that was renamed by a redirect would have its files in no layer's listing.
_ROOT_OVERLAY = "redirect_dir=off,index=off,metacopy=off,xino=on,volatile"
_USER_OVERLAY_SINCE = [5, 11]
_SLIRP_OPTIONS = ("--configure", "--mtu=65520", "--disable-host-loopback", "--enable-seccomp")
_SLIRP_RESOLV_CONF = "nameserver 10.0.2.3\n"


class Bubblewrap(Runtime):
    name = "bubblewrap"
    rank = 20
    has_root_on_volume = True
    has_one_user = os.geteuid() != 0
    _has_worked = False

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._is_root = os.geteuid() == 0
        self.owner = options.uid_base if self._is_root else os.geteuid()
        self._first_id = self.owner if self._is_root else None
        self._lowers: list[Path] = []
        self._has_upper = False
        self._mount_own_root: Callable[[], None] | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._agent: psutil.Process | None = None
        self._slirp: subprocess.Popen[bytes] | None = None

    def preload(self) -> None:
        Bubblewrap._has_worked = self.why_unavailable() is None
        _has_overlay_option()

    def why_unavailable(self) -> str | None:
        if self._has_worked:  # Should that change, the start itself fails with the reason.
            return None
        program = linux.which("bwrap")
        if program is None:
            return "bwrap is not installed"
        # With the whole root, bwrap would visit each mount, and fail if one went meanwhile.
        binds = [word for path in _SYSTEM for word in ("--ro-bind-try", path, path)]
        as_owner = ["setpriv", f"--reuid={self.owner}"] * self._is_root
        command = [*self.launcher(), *as_owner, program, *_NAMESPACES, *binds]
        try:
            done = subprocess.run(
                [*command, "--proc", "/proc", "/bin/true"],
                capture_output=True,
                check=False,
                cwd="/",
            )
        except OSError as error:
            return f"{command[0]} cannot be run: {error.strerror}"
        return done.stderr.decode(errors="replace").strip() if done.returncode else None

    @staticmethod
    def cure() -> str:
        if linux.which("bwrap") is None:
            return "Install the package bubblewrap."
        return (
            f"{apparmor.cure()} bubblewrap needs user namespaces: see the sysctl "
            "user.max_user_namespaces, and in a container give the server the rights that "
            "compose.yaml does."
        ).lstrip()

    launcher = staticmethod(apparmor.launcher)

    def _images(self) -> ImageCache:
        return ImageCache(self.options.cache_dir, self.options.image)

    def check_image(self) -> None:
        self._images().require_archive()

    def prepare_image(self) -> str:
        return str(self._images().unpacked(self._first_id))

    def image_id(self) -> str:
        return self._images().id

    def find_image(self, version: str) -> str | None:
        found = self._images().find_unpacked(version, self._first_id)
        return str(found) if found else None

    def stack(self, image: str, layers: Sequence[Layer], cache: Path) -> list[str]:
        folders = [cache / f"{layer.id}-{self.owner}" for layer in layers]
        for layer, folder in zip(layers, folders, strict=True):
            with layer_cache.making(layer_cache.lock_of(cache, folder.name, self.name)):
                if not folder.exists():
                    remove_tree(partial_folder := folder.with_suffix(".partial"))
                    overlay.unpack(layer.members(), partial_folder, self._first_id)
                    linux.run("sync", "-f", partial_folder)
                    partial_folder.rename(folder)
        return [image, *map(str, folders)]

    def forget_layer(self, name: str, cache: Path) -> bool:
        remove_tree(partial_folder := cache / f"{name}.partial")
        if (cache / name).exists():  # Half of it must never pass for the whole.
            remove_tree((cache / name).rename(partial_folder))
        return True

    def changes(self) -> Iterable[tuple[str, bool]]:
        if not self._has_upper:
            message = "A server that is not root needs Linux 5.11 or later to keep them."
            raise DeskhandError("EUNAVAILABLE", message)
        return overlay.changes(self._volume.disk / "root", self._lowers)

    def start(self, volume: Volume, control: Path, stack: list[str], is_direct: bool) -> None:
        self._volume = volume
        self._lowers = list(map(Path, stack or [self.prepare_image()]))
        for layer in self._lowers[1:]:  # The lock lasts as long as this process.
            lock = layer_cache.lock_of(layer.parent, layer.name, self.name)
            locks.acquire(lock, wait=True, shared=True)
        binds = {CONTROL: control} | dict.fromkeys(volume.targets, volume.view)
        arguments = self._root(volume, binds)
        groups = cgroups.create(f"deskhand-{secrets.token_hex(8)}", self.options)
        self.freezer = groups.get("freezer")
        (volume.folder / _RECORD).write_text(json.dumps([str(g) for g in groups.values()]))
        info, info_end = os.pipe()
        gate_end, gate = os.pipe()
        for target, source in sorted(binds.items()):
            named = _staged(target) if self._is_root else str(source)
            arguments += ["--ro-bind" if target == CONTROL else "--bind", named, target]
        shown = _staged(CONTROL) if self._is_root else control
        if is_direct:
            (control / "resolv.conf").write_text(_SLIRP_RESOLV_CONF)
            arguments += ["--ro-bind", f"{shown}/resolv.conf", "/etc/resolv.conf"]
        arguments += ["--proc", "/proc", "--dev", "/dev", "--chmod", "1777", "/dev/shm"]
        arguments += ["--ro-bind", f"{shown}/{MEMINFO}", "/proc/meminfo"]
        arguments += ["--hostname", HOSTNAME, "--chdir", "/", "--as-pid-1", "--uid", "0"]
        arguments += ["--gid", "0", "--info-fd", str(info_end), "--cap-drop", "ALL"]
        for capability in CAPABILITIES:
            arguments += ["--cap-add", f"CAP_{capability}"]
        if self._is_root:
            arguments += ["--userns-block-fd", str(gate_end)]
        with (
            (volume.folder / _LOG).open("wb") as log,
            (control / seccomp.FILTER).open("rb") as rules,
            open(info, "rb") as said,
            open(gate, "wb"),
        ):
            arguments += ["--seccomp", str(rules.fileno())]
            try:
                self._process = subprocess.Popen(
                    [linux.which("bwrap") or "bwrap", *_NAMESPACES, *arguments, *AGENT],
                    env={**ENVIRONMENT, "PATH": PATH},
                    cwd="/",
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=(info_end, rules.fileno(), *[gate_end] * self._is_root),
                    preexec_fn=partial(self._before_exec, groups, binds),
                )
            finally:
                os.close(info_end)
                os.close(gate_end)
            self._map_ids(said.read())
            with suppress(BrokenPipeError):
                os.write(gate, b"1")

    def _root(self, volume: Volume, binds: dict[str, Path]) -> list[str]:
        """Makes a writable layer over the image and the kept layers."""
        upper, work = volume.directory("root"), volume.directory("root-work")
        if not self._is_root and linux.version() < _USER_OVERLAY_SINCE:
            if self._lowers[1:]:
                self.changes()  # It raises the reason.
            writable = ["--bind", str(upper), "/tmp", "--bind", str(work), "/root"]
            return ["--ro-bind", str(self._lowers[0]), "/", *writable, "--tmpfs", "/home"]
        self._has_upper = True
        if USER_HOME in binds:  # bwrap would follow a link that a layer has there, out to the host.
            for path in (os.path.dirname(USER_HOME), USER_HOME):
                volume.directory(f"root{path}")
        if not self._is_root and _has_overlay_option():
            lowers = [word for lower in self._lowers for word in ("--overlay-src", str(lower))]
            return [*lowers, "--overlay", str(upper), str(work), "/"]
        binds["/"] = volume.folder / "root"
        binds["/"].mkdir()
        mount = partial(linux.mount_overlay, self._lowers, upper, work, binds["/"])
        if self._is_root:
            mount(_ROOT_OVERLAY)
        else:  # This bubblewrap is too old to do it.
            self._mount_own_root = partial(mount, "userxattr")
        return []

    def _before_exec(self, groups: dict[str, Path], binds: dict[str, Path]) -> None:
        for group in set(groups.values()):
            (group / "cgroup.procs").write_text(str(os.getpid()))
        if "memory" not in groups:
            resource.setrlimit(resource.RLIMIT_DATA, (self.options.memory_bytes,) * 2)
        if self._mount_own_root:
            linux.unshare_user()
            self._mount_own_root()
        if not self._is_root:
            return
        # The container's user cannot enter the data folder, so show it the mounts elsewhere,
        # in a namespace that only this process has.
        linux.unshare_mounts()
        with ExitStack() as stack:
            sources = {to: stack.enter_context(linux.fd_path(at)) for to, at in binds.items()}
            linux.mount("tmpfs", _STAGE, "tmpfs")
            for target, source in sources.items():
                os.mkdir(_staged(target))
                linux.mount(source, _staged(target), flags=linux.MS_BIND)
        os.setgroups([])
        os.setgid(self.owner)
        os.setuid(self.owner)

    def _map_ids(self, info: bytes) -> None:
        if not info:
            raise DeskhandError("EUNAVAILABLE", f"bubblewrap failed: {self._log()} {self.cure()}")
        pid = json.loads(info)["child-pid"]
        self._agent = psutil.Process(pid)
        if self._is_root:
            for name in ("uid_map", "gid_map"):
                Path(f"/proc/{pid}/{name}").write_text(f"0 {self.owner} {ID_RANGE}")
        else:
            # This counts within the container's user namespace, so it holds without a cgroup.
            resource.prlimit(pid, resource.RLIMIT_NPROC, (self.options.processes,) * 2)

    def connect(self) -> None:
        """slirp4netns gives the interface. It ends with this process, if not before."""
        assert self._agent
        pid, program = self._agent.pid, linux.which("slirp4netns")
        if program is None:
            message = "Under bubblewrap, a direct policy needs slirp4netns on the server."
            raise DeskhandError("EUNAVAILABLE", message)
        # Root must not enter the container's user namespace: it has no id there.
        target = ("--netns-type=path", f"/proc/{pid}/ns/net") if self._is_root else (str(pid),)
        ready, ready_end = os.pipe()
        self._slirp = subprocess.Popen(
            [program, *_SLIRP_OPTIONS, "--exit-fd=0", f"--ready-fd={ready_end}", *target, "tap0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            pass_fds=(ready_end,),
        )
        os.close(ready_end)
        with open(ready, "rb") as said:
            if not said.read(1):
                problem = self._slirp.communicate()[1].decode(errors="replace").strip()[-300:]
                raise DeskhandError("EUNAVAILABLE", f"slirp4netns failed: {problem}")
        assert self._slirp.stderr
        self._slirp.stderr.close()  # Nobody would read it. slirp4netns ignores SIGPIPE.

    def _log(self) -> str:
        return (self._volume.folder / _LOG).read_text(errors="replace").strip()[-500:]

    def why_stopped(self) -> str | None:
        return None if self._process and self._process.poll() is None else self._log()

    def stop(self) -> None:
        if self._slirp:
            self._slirp.kill()
            self._slirp.wait()
        if self._process is None:
            return
        # The end of process 1 takes every other with it, and bwrap waits for that.
        if self._agent is None:
            self._process.kill()
        else:
            with suppress(psutil.NoSuchProcess):
                self._agent.kill()
        self._process.wait()

    def unenforced_limits(self) -> list[str]:
        groups = cgroups.create(f"deskhand-{secrets.token_hex(8)}", self.options)
        for group in groups.values():
            cgroups.remove(group)
        held = {*groups} if self._is_root else {*groups, "pids"}
        return [name for name in cgroups.CONTROLLERS if name not in held]

    @staticmethod
    def remove_leftovers(folder: Path) -> None:
        with suppress(FileNotFoundError, ValueError):
            for group in json.loads((folder / _RECORD).read_text()):
                cgroups.remove(Path(group))


@cache
def _has_overlay_option() -> bool:
    return "--overlay-src" in linux.run("bwrap", "--help")


def _staged(target: str) -> str:
    return f"{_STAGE}/mount" + target.replace("/", "-")
