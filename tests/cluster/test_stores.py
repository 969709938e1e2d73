"""A node on object stores other than moto."""

from uuid import UUID

import httpx
import pytest

from cluster.shipping import Receipt
from tests.harness.cluster import Cluster
from tests.harness.faulty_s3 import DELETES, faulty_s3
from tests.harness.http import DIRECT
from tests.harness.s3 import BUCKET
from tests.harness.seaweedfs import seaweedfs_server, why_no_seaweedfs
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.parts import need

pytestmark = pytest.mark.cluster

SETTINGS = {"lease_seconds": 3, "keep_deleted_seconds": 1}
LITTER = "SELECT 1 FROM cluster_replica WHERE has_litter AND workspace_id = %s"


def node_on(parts, s3, **settings):
    cluster = Cluster(parts, 1, **SETTINGS | s3.settings | settings)
    cluster.nodes[0].environment |= s3.environment
    return cluster


@pytest.fixture(scope="module")
def _faulty(parts, certificates):
    with faulty_s3(parts.storage, certificates) as store:
        store.refused = DELETES
        with node_on(parts, store.s3, ship_patience_seconds=6) as cluster:
            yield cluster, cluster.nodes[0], store


@pytest.fixture
def faulty(_faulty):
    yield _faulty
    _faulty[2].mend()


def purged(node):
    """Makes a workspace whose replica has just been written anew."""
    workspace = node.workspace()
    workspace.write("secret", b"a leaked password")
    checked(workspace.post("/purge", path="secret"))
    return workspace


@pytest.mark.parametrize("fault", ["refused", pytest.param("hanging", marks=pytest.mark.thorough)])
def test_deletes_that_fail_hold_up_no_change_and_are_tried_again(faulty, fault):
    cluster, node, store = faulty
    setattr(store, fault, DELETES)
    workspace = purged(node)
    workspace.write("f", b"later")

    assert workspace.sh("cat f", backend="shell") == "later"
    assert b"leaked" in cluster.parts.shipped(workspace.id)
    assert "Give its key s3:DeleteObject" in node.log
    store.mend()
    eventually(lambda: not cluster.sql(LITTER, workspace.id))
    assert b"leaked" not in cluster.parts.shipped(workspace.id)


def test_a_store_without_batches_loses_purged_data_at_once(faulty):
    cluster, node, store = faulty
    store.refused = {"DeleteObjects"}

    assert b"leaked" not in cluster.parts.shipped(purged(node).id)


def test_the_parts_of_a_commit_in_doubt_are_kept_until_it_can_no_longer_land(faulty):
    cluster, node, _ = faulty
    doubtful, witness = node.workspace(), node.workspace()
    litter = "UPDATE cluster_replica SET has_litter = true WHERE workspace_id = %s RETURNING serial"
    folder = node.data / "workspaces" / UUID(doubtful.id).hex
    receipt = Receipt.of(folder)
    receipt._replace(serial=receipt.serial + 1, has_failed=True).save(folder)
    key = min(cluster.parts.objects(doubtful.id)) + "-pending"
    cluster.parts.storage.client.put_object(Bucket=BUCKET, Key=key, Body=b"")
    cluster.sql(litter, doubtful.id)
    for _ in range(2):  # A whole round of sweeping lies between these.
        cluster.sql(litter, witness.id)
        eventually(lambda: not cluster.sql(LITTER, witness.id))

    assert key in cluster.parts.objects(doubtful.id)
    doubtful.write("f", b"later")
    eventually(lambda: key not in cluster.parts.objects(doubtful.id))
    # One commit took the doubtful one's number, though nothing had changed, and one is the write.
    assert cluster.sql(litter, doubtful.id) == [(receipt.serial + 2,)]
    node.run("fsck", doubtful.name).check_returncode()


@pytest.mark.thorough
def test_a_throttled_write_is_shipped(faulty):
    cluster, node, store = faulty
    workspace = node.workspace()
    store.throttled = 3
    workspace.write("f", b"patient")

    assert b"patient" in cluster.parts.shipped(workspace.id)


@pytest.mark.thorough
@pytest.mark.stops_server
def test_what_no_node_holds_is_swept_later_too(faulty):
    cluster, node, store = faulty
    store.refused = DELETES
    evicted, erased = purged(node), purged(node)
    checked(erased.delete())
    eventually(
        lambda: not cluster.sql("SELECT 1 FROM workspaces_workspace WHERE id = %s", erased.id)
    )
    node.run("drain").check_returncode()
    assert all(b"leaked" in cluster.parts.shipped(one.id) for one in (evicted, erased))
    store.mend()
    eventually(lambda: not any(cluster.sql(LITTER, one.id) for one in (evicted, erased)))

    assert not cluster.parts.objects(erased.id)
    assert b"leaked" not in cluster.parts.shipped(evicted.id)
    node.run("fsck", evicted.name).check_returncode()


@pytest.mark.thorough
def test_a_workspace_lives_in_seaweedfs(parts):
    need(why_no_seaweedfs())
    with seaweedfs_server() as s3, node_on(parts, s3, evict_seconds=1) as cluster:
        (node,) = cluster.nodes
        (workspace := purged(node)).write("f", b"kept")
        link = checked(workspace.post("/assets", path="f"))["url"]
        eventually(lambda: not list(node.data.glob("workspaces/*")))

        assert workspace.read("f") == b"kept"
        assert httpx.get(link, follow_redirects=True, **DIRECT).content == b"kept"
        assert eventually(lambda: not cluster.sql(LITTER, workspace.id))
        assert "bucket" not in node.log
