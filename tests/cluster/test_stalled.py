"""A connection that bears a node's name, and does nothing, stands for a frozen process."""

from contextlib import ExitStack, closing
from uuid import uuid4

import psycopg
import pytest

from tests.harness.waiting import eventually

pytestmark = pytest.mark.cluster

LOCK_ROW = "SELECT 1 FROM workspaces_workspace WHERE id = '{}' FOR UPDATE"


@pytest.fixture
def connect(cluster):
    def opened(node):
        url, name = cluster.environment["DATABASE_URL"], f"deskhand {node.hex}"
        return stack.enter_context(closing(psycopg.connect(url, application_name=name)))

    with ExitStack() as stack:
        yield opened


@pytest.fixture
def lapsed(cluster):
    cluster.sql(
        "INSERT INTO cluster_node (id, name, url, version, expires_at, alive_since, is_ready, "
        "is_draining, free_bytes, unshipped) VALUES (%s, '', '', '', now(), now(), 't', 'f', 0, 0)",
        node := uuid4(),
    )
    yield node
    cluster.sql("DELETE FROM cluster_node WHERE id = %s", node)


def session_of(connection):
    """Begins a transaction, since a pooler keeps a session for no longer."""
    return connection.execute("SELECT pg_backend_pid()").fetchone()[0]


def still_open(cluster, session):
    return bool(cluster.sql("SELECT 1 FROM pg_stat_activity WHERE pid = %s", session))


@pytest.mark.parametrize("unread", ["SELECT 1", "SELECT repeat('x', 1 << 26)"])
def test_a_lapsed_node_loses_its_locks_and_its_turns_in_the_queue(
    cluster, placed, connect, lapsed, unread
):
    *_, away = placed
    holder, *waiters = (connect(lapsed) for _ in range(4))
    holding = session_of(holder)
    holder.execute(lock := LOCK_ROW.format(away.id))
    for waiter in waiters:
        waiter.pgconn.send_query(f"BEGIN; {lock}".encode())
    holder.pgconn.send_query(unread.encode())
    eventually(lambda: not still_open(cluster, holding))

    # One at a time, each would outlast the one before it by half a lease.
    connect(uuid4()).execute(f"SET lock_timeout = '2s'; {lock}").connection.close()
    assert away.write("f", b"free")["size"] == 4


def test_a_live_node_loses_the_audit_log_and_keeps_its_rows(cluster, placed, connect):
    *_, away = placed
    other = cluster.nodes[0].workspace()
    ((node, team),) = cluster.sql(
        "SELECT home, team_id FROM workspaces_workspace WHERE id = %s", other.id
    )
    slow, frozen = connect(node), connect(node)
    slow_session, frozen_session = session_of(slow), session_of(frozen)
    slow.execute(LOCK_ROW.format(other.id))
    frozen.execute("SELECT pg_advisory_xact_lock(%s)", [team.int >> 65])

    eventually(lambda: away.api.put(away.file_url("f"), content=b"free").is_success)
    eventually(lambda: not still_open(cluster, frozen_session))
    assert still_open(cluster, slow_session)
