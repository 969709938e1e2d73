"""What a job, output or a small request can make the server store and do, under the defaults."""

import json
import os
import random
import struct
import time
import tracemalloc
from contextlib import closing, suppress
from datetime import timedelta
from functools import partial
from io import BytesIO

import pytest
from django.utils import timezone

from audit.models import Event
from execution import retention
from execution.models import Execution
from primitives.errors import DeskhandError
from tests.archives import member, tar_of, zip_of
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.replies import message, refusal
from tests.webui.world import World
from tests.workspaces.store.test_thinning import DAY, age, job
from tests.workspaces.store.writing import AUTHOR, read, write
from workspaces.api.parsing import parse_json, parse_json_value
from workspaces.placement import placement
from workspaces.services import comparisons, reading
from workspaces.services.retention import thin_unreplicated
from workspaces.services.revisions import audit_revisions
from workspaces.store import Limits, Store
from workspaces.store.archives.unpack import unpack
from workspaces.store.fsck import fsck
from workspaces.stores import open_store

MIB, GIB = 1 << 20, 1 << 30
MAKE_DATABASE = """python3 - <<'END'
import os, sqlite3
with sqlite3.connect("app.db") as db:
    db.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, n, padding)")
    db.executemany("INSERT INTO t VALUES (?, 0, ?)", ((i, os.urandom(1000)) for i in range(50000)))
END"""
UPDATE_ROWS = """python3 - >/dev/null 2>&1 <<'END' &
import random, sqlite3, time
db, due = sqlite3.connect("app.db", isolation_level=None), time.time()
while True:
    db.execute("UPDATE t SET n = n + 1 WHERE id = ?", (%s,))
    time.sleep(max((due := due + 0.05) - time.time(), 0))
END"""


def on_disk(folder):
    """The store with its write-ahead log."""
    total = 0
    for path in folder.glob("store.sqlite3*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def folder_of(server, workspace):
    return server.data / "workspaces" / workspace.id.replace("-", "")


@pytest.mark.soak
@pytest.mark.container
@pytest.mark.parametrize("row", ["25000", "random.randrange(50000)"], ids=["fixed", "random"])
def test_a_busy_database_never_takes_five_times_its_size(make_server, pytestconfig, row):
    with make_server("bubblewrap-fuse") as server:
        workspace = server.container_workspace()
        workspace.sh(MAKE_DATABASE)
        workspace.sh(UPDATE_ROWS % row)
        size, peak = workspace.show()["size"], 0
        seconds = 60 * pytestconfig.getoption("--soak")
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            peak = max(peak, last := on_disk(folder_of(server, workspace)))
            time.sleep(0.05)
        checked(workspace.delete("/container"))
        kept = [one["revision"] for one in checked(workspace.get("/revisions"))["results"]]
        print(f"{size} bytes; at most {peak / size:.2f} times, finally {last / size:.2f}; {kept}")

        assert kept[0] > seconds / 10
        assert peak <= 5 * size
        assert all(workspace.get("/diff", format="names", to=n).is_success for n in kept[-3:])
        server.run("fsck").check_returncode()


@pytest.mark.django_db
def test_scattered_updates_never_take_five_times_the_workspace():
    """Each revision has two seconds of the job above, and is collected one revision late."""
    world, chance = World(), random.Random(1)
    world.write("app.db", bytes(data := bytearray(chance.randbytes(51_000_000))))
    retention.collect_growing()
    with open_store(world.workspace) as store:
        for number in range(24):
            for _ in range(40):
                data[chance.randrange(len(data))] ^= 1
            job(store, {b"app.db": bytes(data)})
            store.pins.keep_only()
            assert on_disk(world.workspace.folder) <= 5 * len(data)
            if number % 2:
                audit_revisions(world.workspace, store)
                retention.collect_growing()

    assert (world.read("app.db") == data, fsck(world.workspace.store_path)) == (True, [])
    assert Event.objects.filter(action="container.background").count() == 24


@pytest.mark.django_db
def test_a_listing_in_pages_outlasts_a_job_that_rewrites_everything():
    world = World()
    source = partial(reading.Source, world.workspace, b"")
    with open_store(world.workspace) as store:
        listed = job(store, {b"a": b"", b"big": os.urandom(34_000_000)})
        assert reading.list_directory(world.actor, source(), 1).revision == listed
        for _ in range(2):
            job(store, {b"big": os.urandom(34_000_000)})

    assert retention.collect(world.workspace).thinned == 1
    assert reading.list_directory(world.actor, source(listed), 1, b"b").results


@pytest.mark.django_db
def test_a_jobs_diff_that_is_being_read_stays():
    world = World()
    with open_store(world.workspace) as store:
        for name in (b"a", b"b", b"c", b"d"):
            job(store, {name: b""})
        age(store, DAY)
    comparison = comparisons.compare(world.actor, world.workspace, None, 3)

    assert retention.collect(world.workspace).thinned == 1
    assert len(comparison.page(0, 10, False)[0]) == 1


@pytest.mark.django_db
def test_revisions_that_wait_for_a_replica_are_thinned_and_no_event_runs_ahead(monkeypatch):
    world, events = World(), Event.objects.filter(action="container.background")
    with open_store(world.workspace) as store:

        def while_it_ships(*_):
            monkeypatch.undo()
            job(store, {b"later": b""}, "second")
            age(store, DAY)
            store.pins.keep_only()
            thin_unreplicated(world.workspace)

        for name in (b"a", b"b"):
            job(store, {name: b""}, "first")
        monkeypatch.setattr(placement, "wait_replicated", while_it_ships)
        audit_revisions(world.workspace, store)
        assert (events.count(), len(store.revisions_after(0))) == (0, 1)
        audit_revisions(world.workspace, store)

    detail = events.get(revision=3).details
    assert (detail["changes"]["added"], detail["jobs_of"]) == (3, ["first", "second"])


@pytest.mark.container
def test_a_running_jobs_revisions_are_thinned_and_a_write_keeps_its_undo(container_server):
    workspace = container_server.container_workspace()
    rewrite = "head -c 34000000 /dev/urandom > /tmp/new; dd if=/tmp/new of=big conv=notrunc"
    workspace.sh(f"(while :; do {rewrite}; sleep 1; done) >/dev/null 2>&1 &")
    written = workspace.write("mine", b"x")["revision"]

    def thinned():
        kept = [one["revision"] for one in checked(workspace.get("/revisions"))["results"]]
        return len(kept) <= kept[0] and kept

    eventually(thinned, 120)
    checked(workspace.delete("/container"))
    kept = thinned()
    diff = checked(workspace.get("/diff", format="names", to=written))

    assert [one["path"] for one in diff["results"]] == ["/workspace/mine"]
    assert workspace.get("/diff", format="names", to=kept[0]).is_success
    assert checked(workspace.post(f"/revisions/{written}/undo"))["changes"]["deleted"] == 1


def test_output_expires_with_history(server, workspace):
    source = "for (let n = 70; n--; ) console.log('y'.repeat(1e6))"
    names = [workspace.exec(source, backend="javascript")["id"] for _ in range(3)]
    files = folder_of(server, workspace) / "executions"
    assert sum(path.stat().st_size for path in files.iterdir()) >= 192 * MIB
    done = server.run("gc", workspace.name, "--keep-seconds", "0")

    assert (list(files.iterdir()), int(done.stdout.split()[-3]) >= 192 * MIB) == ([], True)
    assert refusal(workspace.get(f"/executions/{names[0]}/output")) == (410, "EEXPIRED")
    assert [workspace.execution(name)["output_dropped"] for name in names] == [True] * 3
    assert workspace.events(action="exec.expire")[0]["detail"]["executions"] == 3


@pytest.mark.django_db
def test_the_oldest_output_gives_way_and_never_what_runs_or_has_just_ended(settings):
    world, now = World(), timezone.now()
    (world.workspace.folder / "executions").mkdir(exist_ok=True)
    minutes = {"ancient": 31 * 1440, "old": 3, "newer": 2, "just": 0, "running": None}
    for name, ago in minutes.items():
        ended = None if ago is None else now - timedelta(minutes=ago)
        made = world.workspace.executions.create(name=name, may_write=True, finished_at=ended)
        made.output_path.write_bytes(bytes(1000))

    def left(most_bytes):
        retention.collect(world.workspace, most_bytes=most_bytes)
        rows = Execution.objects.order_by("pk")
        assert all(row.output_dropped != row.output_path.exists() for row in rows)
        return [row.name for row in rows if not row.output_dropped]

    assert left(None) == ["old", "newer", "just", "running"]
    assert left(12_000) == ["newer", "just", "running"]
    assert left(1) == ["just", "running"]
    assert 2 * settings.LIMITS.workspace_bytes == settings.KEEP_HISTORY_BYTES


LISTS = "[" + "[]," * (10 * MIB) + "[]]"


@pytest.mark.parametrize("route", ["{url}/exec", "{url}/tools/exec", "{top}/mcp/{name}"])
def test_millions_of_values_are_refused_on_every_route(server, workspace, route):
    url = route.format(url=workspace.url, top=server.url, name=workspace.name)
    response = server.api.post(url, content=f'{{"source": "", "input": {LISTS}}}')

    assert (refusal(response), "MAX_JSON_VALUES" in message(response)) == ((413, "E2BIG"), True)


def test_an_isolate_cannot_send_millions_of_values(workspace):
    result = workspace.exec("export default Array(2e6).fill([])", backend="javascript")

    assert result["error"]["code"] == "E2BIG"


def test_values_are_counted_without_being_built():
    body = LISTS.encode()
    tracemalloc.start()
    try:
        with pytest.raises(DeskhandError, match="MAX_JSON_VALUES"):
            parse_json(body)
        assert tracemalloc.get_traced_memory()[1] < 3 * len(body)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32-be"])
@pytest.mark.parametrize("text", ["[{," * 99, '\\",' * 99, ",\\" * 99, "Ⱒ嬬,," * 99])
def test_what_is_in_a_string_is_not_counted_and_hides_nothing(settings, text, encoding):
    def parsed(value):
        return parse_json_value(json.dumps(value, ensure_ascii=False).encode(encoding), "It")

    settings.MAX_JSON_VALUES = 10

    assert parsed([text] * 10) == [text] * 10
    for value in ([text] * 11, [text, [0] * 10, text], [""] * 99):
        with pytest.raises(DeskhandError, match="MAX_JSON_VALUES"):
            parsed(value)


def zip_that_declares(*sizes):
    """Each file really has one byte, so only its directory can get it refused."""
    packed = bytearray(zip_of({f"f{number}": b"x" for number in range(len(sizes))}))
    at = 0
    for size in sizes:
        at = packed.index(b"PK\x01\x02", at + 1)
        struct.pack_into("<I", packed, at + 24, size)
    return bytes(packed)


def sparse_tar(*sizes, mode):
    holes = ({"GNU.sparse.map": f"{size},0", "GNU.sparse.size": f"{size}"} for size in sizes)
    return tar_of(*(member(f"f{n}", pax_headers=one) for n, one in enumerate(holes)), mode=mode)


def test_a_zip_that_declares_21_gib_is_refused(workspace):
    response = workspace.upload(zip_that_declares(*[3 * GIB] * 7))

    assert (refusal(response), "WORKSPACE_BYTES" in message(response)) == ((507, "EDQUOT"), True)


@pytest.mark.parametrize(
    ("archive", "setting"),
    [
        (zip_that_declares(MIB, 3 * GIB + 1), "FILE_BYTES"),
        (zip_that_declares(*[2 * GIB] * 10), "WORKSPACE_BYTES"),  # With what is there.
        (zip_that_declares(*[1] * 12), "ENTRIES"),
        (sparse_tar(*[3 * GIB] * 7, mode="w"), "WORKSPACE_BYTES"),
        (sparse_tar(*[3 * GIB] * 7, mode="w:gz"), "WORKSPACE_BYTES"),
    ],
    ids=["file", "rest", "entries", "tar", "tar.gz"],
)
def test_an_archive_that_cannot_fit_is_refused_before_any_contents(tmp_path, archive, setting):
    with closing(Store.create(tmp_path / "w" / "s", AUTHOR)) as store:
        store.limits = Limits(3 * GIB, entries=10)
        write(store, {b"there": b"x"})
        with store.draft() as draft:
            with pytest.raises(DeskhandError, match=setting):
                unpack(draft, BytesIO(archive), b"")

            assert draft.staging.chunked_bytes == 0


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_tar_that_was_listed_midway_is_unpacked_whole(tmp_path, mode):
    hole = {"GNU.sparse.map": f"{65 * MIB},0", "GNU.sparse.size": f"{65 * MIB}"}
    noise = random.Random(1).randbytes(2 * MIB)
    members = member("a", noise), member("hole", pax_headers=hole), member("z", noise[::-1])
    with closing(Store.create(tmp_path / "w" / "s", AUTHOR)) as store:
        store.edit(AUTHOR, lambda draft: unpack(draft, BytesIO(tar_of(*members, mode=mode)), b""))

        assert (read(store, b"a") == noise, read(store, b"z") == noise[::-1]) == (True, True)
        assert store.head().size == 69 * MIB
