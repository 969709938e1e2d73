"""A server in a control group with little memory."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import pytest
from django.conf import settings

from computerd import memory
from computerd.memory import Memory
from computerd.runtimes import cgroups
from tests.harness.server import checked
from tests.harness.teams import is_running
from tests.harness.waiting import eventually
from tests.parts import need
from tests.replies import message, refusal

MIB, GIB = 1 << 20, 1 << 30
# It grows slowly enough for the server to act before the kernel does, even on a busy machine.
GROW = "import time\nheld = []\nwhile True: held.append(b'x' * (4 << 20)); time.sleep(0.05)"
GROW_JS = """for (const held = []; ; await new Promise(go => setTimeout(go, 50)))
    held.push(new Uint8Array(4 << 20).fill(1))"""


@pytest.mark.parametrize(
    ("limit", "usage", "stat"),
    [
        ("memory.max", "memory.current", "anon 5\nactive_file 100\ninactive_file 200"),
        (
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "inactive_file 1\ntotal_active_file 100\ntotal_inactive_file 200",
        ),
    ],
)
def test_a_limit_above_the_servers_group_counts_and_its_cache_does_not(
    tmp_path, limit, usage, stat
):
    (own := tmp_path / "service").mkdir()
    (own / limit).write_text("max\n" if limit == "memory.max" else f"{2**63 - 4096}\n")
    for name, text in {limit: "1000", usage: "900", "memory.stat": stat}.items():
        (tmp_path / name).write_text(text + "\n")

    assert memory.within(Memory(8000, 7000), own) == (1000, 400)
    assert memory.within(Memory(8000, 50), own) == (1000, 50)


@pytest.fixture(scope="module")
def cramped(make_server):
    """The server, and a function that leaves it so many bytes beyond its reserve."""
    options = replace(settings.CONTAINER, memory_bytes=8 * GIB)
    groups = cgroups.create(f"deskhand-test-{secrets.token_hex(4)}", options)
    try:
        need(None if "memory" in groups else "this needs a control group for memory")
        top = groups["memory"]
        (own := top / "server").mkdir()
        # A spare that was starting would take some of what `leave` has just measured.
        limits = {"memory_reserve_bytes": "256MiB", "container_spares": 0}
        with make_server("bubblewrap-fuse", **limits) as server:
            for process in server.processes():
                with suppress(ProcessLookupError):
                    (own / "cgroup.procs").write_text(str(process.pid))
            (limit,) = [*top.glob("memory.max"), *top.glob("memory.limit_in_bytes")]

            def leave(size):
                total, available = memory.within(Memory(1 << 50, 1 << 50), top)
                limit.write_text(str(total - available + 256 * MIB + size))

            yield server, leave
            assert "Traceback" not in server.log
        assert cgroups.oom_kills(own) == 0
    finally:
        for group in groups.values():
            for one in (group / "server", group):
                cgroups.remove(one)


@pytest.mark.container
def test_idle_containers_are_stopped_and_then_work_is_refused(cramped):
    server, leave = cramped
    idle, busy, late = (server.container_workspace() for _ in range(3))
    idle.sh("echo kept > f; head -c 60000000 /dev/zero > /dev/shm/ballast")
    busy.sh("sleep 999 &")
    leave(20 * MIB)
    late.sh("sleep 999 &")

    assert [is_running(one) for one in (idle, busy, late)] == [False, True, True]
    assert idle.events(action="container.evict")[0]["detail"] == {"limit": "memory"}

    leave(-80 * MIB)
    for response in (
        idle.post("/exec", source="true"),
        server.workspace().post("/exec", source="true", backend="shell"),
    ):
        assert (refusal(response), "Retry-After" in response.headers) == ((429, "EAGAIN"), True)
        assert "MEMORY_RESERVE_BYTES" in message(response)
    busy.sh("kill $(pgrep sleep)")  # A running container still takes commands.
    eventually(lambda: not is_running(busy))
    leave(GIB)
    assert idle.sh("cat f") == "kept\n"
    for one in (idle, late):
        checked(one.delete("/container"))


@pytest.mark.container
def test_the_sandbox_that_grows_is_ended_and_no_other(cramped):
    server, leave = cramped
    leave(GIB)
    bystander, hog = server.container_workspace(), server.workspace()
    bystander.sh("sleep 999 &")
    leave(100 * MIB)
    in_container = hog.exec(f'echo kept > f; python3 -c "{GROW}"', backend="container")
    assert in_container["status"] == "failed", in_container
    eventually(lambda: hog.events(action="container.end"))
    leave(100 * MIB)
    in_isolate = hog.exec(GROW_JS, backend="javascript")

    for result in (in_container, in_isolate):
        assert (result["status"], result["error"]["code"]) == ("failed", "ENOMEM")
        assert "MEMORY_RESERVE_BYTES" in result["error"]["message"]
    assert (hog.read("f"), is_running(bystander)) == (b"kept\n", True)
    checked(bystander.delete("/container"))


@pytest.mark.container
def test_a_full_page_cache_keeps_nobody_out(cramped):
    server, leave = cramped
    leave(150 * MIB)
    first, second = server.container_workspace(), server.container_workspace()
    first.sh("head -c 400000000 /dev/zero > /tmp/cached; sync /tmp/cached; cat /tmp/cached | wc -c")
    second.sh("true")

    assert is_running(first)
    for one in (first, second):
        checked(one.delete("/container"))


@pytest.mark.thorough
@pytest.mark.container
@pytest.mark.parametrize(("backend", "room"), [("shell", 600 * MIB), ("container", 2200 * MIB)])
def test_fifty_agents_start_at_once_where_they_fit(cramped, backend, room):
    server, leave = cramped
    workspaces = [server.workspace(backends=[backend]) for _ in range(50)]
    leave(room)
    with ThreadPoolExecutor(50) as pool:
        assert set(pool.map(lambda one: one.sh("echo hello"), workspaces)) == {"hello\n"}
