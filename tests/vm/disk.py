"""Makes a Debian machine's disk, with Deskhand installed as the production guide says.

The guest has no network, and emulation is slow. So the guide's lines that download run here, in a
chroot of the disk, and the sandbox image is the one that set-up has built.
"""

import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

from django.conf import settings

from computerd.image.cache import ImageCache

ROOT = Path(__file__).parents[2]
USER = "ann"
CHECKOUT = "/root/deskhand"
_BASE = """apparmor ca-certificates curl dbus dbus-user-session libpam-systemd
linux-image-cloud-amd64 openssh-server procps sudo systemd-sysv udev""".split()
_NETWORK = "[Match]\nType=ether\n[Network]\nDHCP=ipv4\n"
# The chroot reaches registries as this host does.
_IN_CHROOT = """
mount -t proc proc "$1/proc" && mount --rbind /dev "$1/dev"
for file in /etc/resolv.conf /etc/hosts /etc/ssl/certs; do mount --bind $file "$1$file"; done
exec chroot "$1" bash -ec "$2"
"""


def guide():
    """Gives the lines of the guide's steps for systemd: those that download, and the rest."""
    text = (ROOT / "docs/guides/production.md").read_text().partition("### With systemd")[2]
    lines = re.search(r"```sh\n(.*?)```", text, re.S)[1].splitlines()
    downloading = [line for line in lines if re.search("(apt|pip) install", line)]
    return downloading, [line for line in lines if line not in downloading]


def _run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, **options)


def _in_chroot(root, script):
    passed = re.compile(r"(?i).*(proxy|cert_file|_cert|ca_bundle)|PIP_INDEX_URL")
    environment = {name: value for name, value in os.environ.items() if passed.fullmatch(name)}
    environment |= {"PATH": "/usr/sbin:/usr/bin", "DEBIAN_FRONTEND": "noninteractive"}
    _run("unshare", "-m", "sh", "-ec", _IN_CHROOT, "-", root, script, env=environment)


def _debian(folder, release, apt_line):
    recipe = repr((release, _BASE, apt_line)).encode()
    root = folder / f"{release}-{hashlib.sha256(recipe).hexdigest()[:8]}"
    if not root.exists():
        shutil.rmtree(partial := root.with_suffix(".partial"), ignore_errors=True)
        _run("mmdebstrap", "--variant=important", f"--include={','.join(_BASE)}", release, partial)
        (partial / "etc/systemd/network/80-any.network").write_text(_NETWORK)
        (partial / "etc/hosts").write_text("127.0.0.1 localhost guest\n")
        (partial / "etc/hostname").write_text("guest\n")
        (partial / "etc/fstab").write_text("/dev/vda / ext4 defaults 0 0\n")
        steps = ["apt update", f"yes | {apt_line}", "apt clean"]
        steps += ["systemctl enable systemd-networkd", f"useradd -m -s /bin/bash {USER}"]
        _in_chroot(partial, "\n".join(steps))
        partial.rename(root)
    return root


def _copy_checkout(root):
    shutil.rmtree(target := root / CHECKOUT[1:], ignore_errors=True)
    target.mkdir()
    listed = _run("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT, capture_output=True)
    names = [name for name in os.fsdecode(listed.stdout).split("\0") if (ROOT / name).is_file()]
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(ROOT / name, target / name)


def make(folder, release, public_key):
    """Returns the disk's file, the kernel and its first file system."""
    (apt_line, pip_line), _ = guide()
    root = _debian(folder, release, apt_line)
    _copy_checkout(root)
    image = ImageCache(str(settings.CACHE_DIR))
    for cache in ("var/cache/deskhand", f"home/{USER}/.cache/deskhand"):
        shutil.rmtree(root / cache, ignore_errors=True)
        (place := root / cache / "images" / image.folder.name).mkdir(parents=True)
        shutil.copy(image.archive, place)
    for home in ("root", f"home/{USER}"):
        (root / home / ".ssh").mkdir(exist_ok=True)
        shutil.copy(public_key, root / home / ".ssh/authorized_keys")
    _in_chroot(root, f"cd {CHECKOUT}\n{pip_line}\nchown -R {USER}: /home/{USER}")
    (disk := folder / "disk.img").unlink(missing_ok=True)
    _run("mkfs.ext4", "-q", "-d", root, disk, "24G")
    return disk, *(max(root.glob(f"boot/{name}-*")) for name in ("vmlinuz", "initrd.img"))
