"""What only a whole machine has: systemd, control groups of version 2, and AppArmor."""

import re
import sqlite3

import pytest

from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.vm.guest import SECONDS

pytestmark = pytest.mark.vm

# It does to bwrap's children what Ubuntu's profile does since 25.04.
_STRICT = """
abi <abi/3.0>,
profile bwrap /usr/bin/bwrap flags=(attach_disconnected, mediate_deleted) {
  /{,**} rwlkm, /** px -> bwrap//&bwrap_child,
  capability, mount, network, pivot_root, ptrace, signal, umount, unix,
}
profile bwrap_child flags=(attach_disconnected, mediate_deleted) {
  /{,**} rwlkm, /** ix,
  deny capability, mount, network, pivot_root, ptrace, signal, umount, unix,
}
"""
_BANK = """import sqlite3
db = sqlite3.connect("bank.db")
db.execute("CREATE TABLE a AS SELECT 0 AS n, 0 AS sum, zeroblob(500000) UNION SELECT 1, 0, ''")
while True:
    with db:
        db.execute("UPDATE a SET sum = sum + 1 - 2 * n")
"""


def group_of(served, workspace):
    """Gives the folder of the running container's control group."""
    workspace.sh("true")
    found = "cat $(find /var/lib/deskhand /home/*/.local -maxdepth 5 -name agent.pid 2>/dev/null)"
    line = served.guest.run(f"cat /proc/$({found})/cgroup")
    return "/sys/fs/cgroup" + line.strip().removeprefix("0::")


def counter(served, file, name):
    return int(re.search(rf"(?m)^{name} (\d+)", served.guest.run(f"cat {file}"))[1])


def test_the_machine_is_as_most_are(guest):
    said = guest.run("stat -fc %T /sys/fs/cgroup; cat /proc/1/comm; aa-enabled")
    print(guest.run("uname -r; systemctl --version; apparmor_parser -V; python3 -V"))

    assert said.split() == ["cgroup2fs", "systemd", "Yes"]


def test_the_main_job(workspace):
    workspace.write("sums.py", b"print(6 * 7)\n")
    ran = workspace.exec("python3 sums.py >answer && chown 1 /etc/hostname")
    assert (ran["status"], workspace.read("answer")) == ("completed", b"42\n")
    assert "+42" in workspace.get("/diff", format="patch").text
    checked(workspace.post(f"/executions/{ran['id']}/undo"))
    dry = workspace.exec("rm sums.py", commit="never")

    assert (dry["changes"]["deleted"], workspace.sh("ls")) == (1, "sums.py\n")
    assert "/dev/pts/" in workspace.exec("tty", tty={"cols": 80, "rows": 24})["stdout"]


def test_doctor_finds_only_what_the_user_lacks(served):
    found = served.doctor()
    short = {topic for topic, (level, _) in found.items() if level != "ok"}

    assert short == (set() if served.user == "root" else {"files", "user", "disk"})
    assert found["freezer"][1].endswith("by its control group")


def test_a_sandbox_lies_in_the_unit_or_in_a_scope_of_its_own(served, workspace):
    unit = "system.slice/deskhand.service" if served.user == "root" else r".*/deskhand-\w+\.scope"

    assert re.fullmatch(rf"/sys/fs/cgroup/{unit}/deskhand-\w+", group_of(served, workspace))


def test_memory_is_limited(served, workspace):
    group = group_of(served, workspace)
    result = workspace.exec("python3 -c 'b\"x\" * (400 << 20)'")

    assert (result["status"], result["error"]["code"]) == ("failed", "ENOMEM")
    assert counter(served, f"{group}/memory.events", "oom_kill") >= 1
    assert workspace.sh("echo still here") == "still here\n"


def test_cpu_is_limited(served, workspace):
    stat = f"{group_of(served, workspace)}/cpu.stat"
    before = counter(served, stat, "nr_throttled")
    workspace.sh("for n in 1 2; do timeout 10 sh -c 'while :; do :; done' & done; wait")

    assert counter(served, stat, "nr_throttled") > before


def test_processes_are_limited(workspace):
    script = """import os, signal
children = []
try:
    while len(children) < 99:
        children.append(os.fork() or signal.pause())
except BlockingIOError:
    print(len(children))
for child in children:
    os.kill(child, 9)"""

    assert 30 < int(workspace.sh(f"python3 -c '{script}'")) < 60


def test_the_freezer_makes_each_revision_one_instant(served, workspace, tmp_path):
    group, seen = group_of(served, workspace), set()
    workspace.write("bank.py", _BANK.encode())
    job = checked(workspace.post("/exec", source="python3 bank.py", background=True))
    served.guest.run(
        f"timeout 300 sh -c 'until grep -q frozen.1 {group}/cgroup.events; do :; done'"
    )
    while len(seen) < 4:
        number = eventually(lambda: {workspace.show()["revision"]} - seen, SECONDS).pop()
        (folder := tmp_path / str(number)).mkdir()
        for name in workspace.paths(revision=number, pattern="bank.db*"):
            (folder / name).write_bytes(workspace.get(f"/files/{name}", revision=number).content)
        db = sqlite3.connect(folder / "bank.db")
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        if db.execute("SELECT 1 FROM sqlite_master").fetchall():
            assert db.execute("SELECT sum(sum) FROM a").fetchall() == [(0,)]
        seen.add(number)
    checked(workspace.post(f"/executions/{job['id']}/kill"))


def test_a_container_without_the_entrypoint_gets_its_limits(served):
    if served.user != "root":
        pytest.skip("Only root can make such a container.")
    mounts = (
        "umount -l /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup; mount -t tmpfs no /run"
    )
    scope = "systemd-run -q --scope -p Delegate=yes"
    found = served.doctor(f"""{scope} unshare -Cm sh -ec '{mounts}; exec "$@"' -""")

    assert {found[topic][0] for topic in ("memory", "cpu", "pids", "freezer")} == {"ok"}


def test_the_unit_comes_back_from_a_kill_with_its_limits(served, workspace):
    if served.user != "root":
        pytest.skip("Only root has the unit.")
    workspace.sh("echo kept >before-the-kill")
    served.guest.run("systemctl kill -s KILL deskhand")
    served.wait_until_ready(2)

    assert workspace.sh("cat before-the-kill") == "kept\n"
    assert served.guest.run(f"cat {group_of(served, workspace)}/memory.max") == f"{300 << 20}\n"


def test_under_a_strict_profile_the_cure_that_doctor_names_works(served, workspace):
    guest = served.guest
    guest.run(f"apparmor_parser --replace <<'END'\n{_STRICT}\nEND")
    try:
        level, text = served.doctor()["container"]
        assert level == "FAULT"
        guest.run(re.search("run `(sudo sh .*?)`", text)[1])
        checked(workspace.post("/container/stop"))

        assert workspace.sh("chroot / cat /proc/self/attr/current") == "deskhand (enforce)\n"
        assert workspace.exec("touch x", commit="never")["changes"]["added"] == 1
        assert "FAULT" not in {level for level, _ in served.doctor().values()}
        assert guest.attempt("runuser -u nobody /usr/local/libexec/deskhand/as-* true").returncode
    finally:
        guest.run(f"rm -rf /usr/local/libexec/deskhand; apparmor_parser -R <<'END'\n{_STRICT}\nEND")
