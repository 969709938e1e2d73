import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.harness.cluster import frozen
from tests.harness.http import DIRECT
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.replies import refusal
from workspaces.store.locks import is_held

pytestmark = pytest.mark.cluster


def total(cluster, metric):
    pages = (node.client("scraper").get(f"{node.url}/metrics").text for node in cluster.nodes)
    return sum(map(float, re.findall(rf"^deskhand_{metric} (.+)", "".join(pages), re.M)))


@pytest.mark.container
def test_a_drain_moves_everything_and_fails_no_request(cluster, placed):
    _, home, away = placed
    made = away.exec("echo 1 > a; echo printed", backend="container")
    held = away.exec("echo 2 > held", backend="shell", commit="never")
    checked(away.post("/snapshots", name="first"))
    away.sh(
        "git init -q; git add a; git commit -qm 1; git push -q $(artifacts create site) main",
        backend="shell",
    )
    refs, is_over = checked(away.get("/artifacts/site"))["refs"], threading.Event()

    def work():
        count = 0
        while not is_over.is_set():
            away.sh(f"echo {(count := count + 1)} >> log", backend="shell")
        return count

    def is_closed():
        return any(map(is_held, home.data.glob(f"usage_locks/{away.id.replace('-', '')}*.leaving")))

    def slowly():
        yield bytes(3 << 20)
        eventually(is_closed)
        eventually(lambda: not is_closed())  # It has outlasted the drain's first try.

    with ThreadPoolExecutor() as pool:
        working, upload = pool.submit(work), pool.submit(away.write, "slow", slowly())
        drained = home.run("drain")
        is_over.set()
    try:
        assert drained.returncode == 0, drained.stderr
        assert httpx.get(f"{home.url}/healthz", **DIRECT).status_code == 503
        assert list(home.data.glob("workspaces/*")) == []
        assert cluster.home_of(home.workspace()) not in (home, None)
    finally:
        home.run("drain", "--undo").check_returncode()

    assert upload.result()["size"] == 3 << 20
    assert away.read("log").split() == [b"%d" % n for n in range(1, working.result() + 1)]
    assert away.execution(made["id"])["stdout"] == "printed\n"
    assert checked(away.get("/artifacts/site"))["refs"] == refs != {}
    assert checked(away.post(f"/executions/{held['id']}/apply"))["changes"]["added"] == 1
    assert away.sh("cat a held", backend="container") == "1\n2\n"
    checked(away.post("/restore", snapshot="first"))
    assert away.paths() == ["a"]


def test_a_frozen_home_is_replaced_and_can_write_nothing_when_it_wakes(cluster, placed):
    at_home, home, away = placed
    away.write("f", b"first")
    failovers = total(cluster, "failovers_total")
    running = away.begin("echo started; sleep 7; echo late > f", backend="shell")
    has_begun, may_end = threading.Event(), threading.Event()

    def slowly():
        # No socket holds this much, so the home has begun it. Otherwise it would forward it later.
        yield from [bytes(1 << 20)] * 48
        has_begun.set()
        may_end.wait(100)

    with ThreadPoolExecutor() as pool:
        upload = pool.submit(at_home.api.put, at_home.file_url("f"), content=slowly())
        has_begun.wait(100)
        with frozen(home):
            in_its_queue = away.api.put(away.file_url("f"), content=b"given up")
            away.write("f", b"second")
            status = away.outcome(running)["status"]
        may_end.set()

    assert refusal(in_its_queue) == refusal(upload.result()) == (503, "EUNAVAILABLE")
    assert status == "lost"
    assert eventually(lambda: not list(home.data.glob(f"workspaces/{away.id.replace('-', '')}*")))
    assert (at_home.read("f"), at_home.show()["revision"]) == (b"second", 2)
    assert len(away.events(action="workspace.fail_over")) == 1
    assert total(cluster, "failovers_total") > failovers


@pytest.mark.container
def test_a_write_that_cannot_ship_is_not_acknowledged_or_shown(cluster, placed):
    at_home, *_ = placed
    at_home.write("f", b"shipped")
    chatty = at_home.begin("while :; do seq 99; sleep 0.01; done", backend="container")
    secret = at_home.exec("echo secret", backend="shell")["id"]
    with cluster.parts.s3.frozen():
        in_doubt = at_home.api.put(at_home.file_url("f"), content=b"in doubt")
        refused = at_home.api.put(at_home.file_url("never"), content=b"")
        events = at_home.events(action="file.write", outcome="allowed")
        unpurged = at_home.post(f"/executions/{secret}/purge")
        checked(at_home.post(f"/executions/{chatty}/kill"))

    assert refusal(in_doubt) == refusal(refused) == refusal(unpurged) == (503, "EUNAVAILABLE")
    assert len(events) == 1
    assert at_home.outcome(chatty)["status"] == "cancelled"
    assert not at_home.execution(secret)["purged"]
    assert total(cluster, "ship_failures_total")
    assert total(cluster, "shipped_bytes_total")
    assert (at_home.read("f"), at_home.paths()) == (b"in doubt", ["f"])


def test_a_purge_reaches_the_replica(cluster, placed):
    _, _, away = placed
    stored, printed = (random.Random(seed).randbytes(12).hex() for seed in (1, 2))
    away.write("big", random.Random(3).randbytes(5 << 20))
    away.write("key", bytes.fromhex(stored))
    name = away.exec("cat", backend="shell", stdin="2vT/" + printed, encoding="utf8")["id"]
    secrets = bytes.fromhex(stored), printed.encode()
    before = [secret in cluster.parts.shipped(away.id) for secret in secrets]
    checked(away.post("/purge", path="key"))
    checked(away.post(f"/executions/{name}/purge"))

    assert before == [True, True]
    assert [secret in cluster.parts.shipped(away.id) for secret in secrets] == [False, False]


def test_a_long_chain_is_compacted(cluster, placed):
    at_home, *_ = placed
    for number in range(33):
        at_home.write(f"f{number}", b"x")

    assert eventually(lambda: len(cluster.parts.objects(at_home.id)) < 5)
