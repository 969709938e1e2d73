import time

import pytest

from tests.harness.server import checked
from tests.harness.waiting import eventually

pytestmark = pytest.mark.cluster


def test_expired_output_leaves_the_replica(cluster, placed):
    _, home, away = placed
    name = away.exec("echo 1 > f; seq 100000", backend="shell")["id"]
    checked(away.post("/snapshots", name="s"))
    away.write("f", b"2")
    away.write("f", b"3")
    before = sum(cluster.parts.objects(away.id).values())
    cluster.apart_from(home).run("gc", away.name, "--keep-seconds", "0").check_returncode()
    long_ago = "UPDATE cluster_replica SET rebased_at = '2001-01-01' WHERE workspace_id = %s"
    cluster.sql(long_ago, away.id)

    assert away.execution(name)["output_dropped"]
    eventually(lambda: sum(cluster.parts.objects(away.id).values()) < before / 2)


@pytest.mark.thorough
@pytest.mark.container
def test_a_jobs_replica_shrinks_with_its_store(cluster, placed):
    _, home, away = placed
    rewrite = "head -c 34000000 /dev/urandom > /tmp/new; dd if=/tmp/new of=big conv=notrunc"
    away.sh(f"(while :; do {rewrite}; sleep 1; done) >/dev/null 2>&1 &", backend="container")
    sizes = [0]

    def has_shrunk():
        sizes.append(sum(cluster.parts.objects(away.id).values()))
        time.sleep(1)  # Listing must leave the object storage time for the uploads.
        return sizes[-1] < max(sizes) - 100_000_000

    try:
        eventually(has_shrunk, 200)
    finally:
        away.delete("/container")
    (store,) = home.data.glob(f"workspaces/{away.id.replace('-', '')}*/store.sqlite3")

    assert (max(sizes) < 800_000_000, store.stat().st_size < 400_000_000) == (True, True)
    home.run("fsck", away.name).check_returncode()
