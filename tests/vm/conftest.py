from contextlib import contextmanager

import pytest

from tests.parts import ROOT, need_program, need_root
from tests.vm import disk
from tests.vm.guest import DESKHAND, Served, booted

LIMITS = {"MEMORY_BYTES": "300MiB", "CPUS": "0.8", "PROCESSES": "60", "DISK_BYTES": "1GiB"}
# Emulation is some twenty times as slow as the machine.
SETTINGS = "DESKHAND_DEFAULT_TIMEOUT_MS=600000\nDESKHAND_ISOLATE_SPARES=1\n"
SETTINGS += "".join(f"DESKHAND_CONTAINER_{name}={value}\n" for name, value in LIMITS.items())


@pytest.fixture(scope="session")
def guest(request):
    need_root()
    for program in ("qemu-system-x86_64", "mmdebstrap", "ssh"):
        need_program(program)
    with booted(ROOT / ".tools" / "vm", request.config.getoption("--vm")) as running:
        yield running


@contextmanager
def _under_the_unit(guest):
    steps = disk.guide()[1]
    guest.run(f"umask 077; printf %s '{SETTINGS}' >/etc/deskhand.env")
    guest.run("\n".join([f"cd {disk.CHECKOUT}", *steps]))
    prefix = "\n".join(["set -a; . /etc/deskhand.env", *(s for s in steps if "export" in s)])
    with guest.tunnel(8000) as url:
        yield Served(guest, "root", prefix, "journalctl -u deskhand -o cat", url)
    guest.run("systemctl stop deskhand")


@contextmanager
def _in_a_login_session(guest):
    prefix = f"set -a\n{SETTINGS}"
    guest.run(
        f"{prefix}\nnohup {DESKHAND} serve --port 8001 >log 2>&1 </dev/null &\necho $! >pid",
        disk.USER,
    )
    with guest.tunnel(8001) as url:
        yield Served(guest, disk.USER, prefix, "cat log", url)
    guest.run("kill $(cat pid); tail --pid $(cat pid) -f /dev/null", disk.USER)


@pytest.fixture(scope="session", params=["root", "user"])
def served(request, guest):
    with (_under_the_unit if request.param == "root" else _in_a_login_session)(guest) as started:
        yield started
        print(started.log)


@pytest.fixture(scope="session")
def workspace(served):
    return served.container_workspace()
