"""A virtual machine under QEMU's software emulation, and a server in it. Only ssh leads in, from
loopback, and nothing leads out."""

import re
import subprocess
from contextlib import contextmanager

from tests.harness.ports import free_ports
from tests.harness.server import ALL_SCOPES, Api
from tests.harness.waiting import eventually
from tests.vm import disk

DESKHAND = "/opt/deskhand/bin/deskhand"
SECONDS = 900


class Guest:
    def __init__(self, key, port):
        options = ["BatchMode=yes", "StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null"]
        self._ssh = ["ssh", "-F", "none", "-q", "-i", str(key), "-p", str(port)]
        self._ssh += [f"-o{option}" for option in (*options, "ConnectTimeout=60")]

    def attempt(self, script, user="root"):
        command = [*self._ssh, f"{user}@127.0.0.1", "bash -e"]
        return subprocess.run(command, input=script, capture_output=True, text=True, check=False)

    def run(self, script, user="root"):
        done = self.attempt(script, user)
        assert done.returncode == 0, f"{script}\n{done.stdout}\n{done.stderr}"
        return done.stdout

    @contextmanager
    def tunnel(self, port):
        (own,) = free_ports(1)
        command = [*self._ssh, "-N", "-L", f"127.0.0.1:{own}:127.0.0.1:{port}", "root@127.0.0.1"]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
            try:
                yield f"http://127.0.0.1:{own}"
            finally:
                process.terminate()


@contextmanager
def booted(folder, release):
    folder.mkdir(parents=True, exist_ok=True)
    key, (port,) = folder / "key", free_ports(1)
    if not key.exists():
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    image, kernel, initrd = disk.make(folder, release, key.with_suffix(".pub"))
    command = [
        *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "Nehalem", "-smp", "2", "-m", "4096"),
        *("-display", "none", "-no-reboot", "-serial", f"file:{folder}/console.log"),
        *("-kernel", kernel, "-initrd", initrd),
        *("-append", "root=/dev/vda rw console=ttyS0 mitigations=off panic=1"),
        *("-drive", f"file={image},format=raw,if=virtio,cache=unsafe", "-device", "virtio-rng-pci"),
        *("-nic", f"user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"),
    ]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        try:
            guest = Guest(key, port)
            eventually(lambda: guest.attempt("test ! -e /run/nologin").returncode == 0, SECONDS)
            yield guest
        finally:
            process.kill()
            image.unlink()


class Served(Api):
    """`prefix` has the server's settings, and `log` is a command that prints its log."""

    def __init__(self, guest, user, prefix, log, url):
        super().__init__()
        self.guest, self.user, self.url, self._prefix, self._log = guest, user, url, prefix, log
        self.wait_until_ready()
        self.api = self.client(self.token(ALL_SCOPES))
        self.api.timeout = SECONDS

    @property
    def log(self):
        return self.guest.run(self._log, self.user)

    def wait_until_ready(self, times=1):
        """It waits inside, since each login costs the guest seconds."""
        waiting = f"until [ $({self._log} | grep -c ready.at) -ge {times} ]; do sleep 3; done"
        script = f"timeout {SECONDS} sh -c '{waiting}' || {{ {self._log}; false; }}"
        self.guest.run(script, self.user)

    def command(self, arguments, wrapper=""):
        return self.guest.attempt(f"{self._prefix}\n{wrapper} {DESKHAND} {arguments}", self.user)

    def token(self, scopes, *arguments):
        return self.command(f"token create --name test --scopes {scopes}").stdout.strip()

    def doctor(self, wrapper=""):
        """Gives the level and the text of each topic."""
        done = self.command("doctor", wrapper)
        print(done.stdout, done.stderr)
        rows = re.findall(r"(?m)^(ok|weak|FAULT) +(.{12}) (.*)", done.stdout)
        return {topic.strip(): (level, text) for level, topic, text in rows}
