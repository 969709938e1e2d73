"""Failover, what a change ships, and one node with very many workspaces."""

import os
import random
import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

from benchmarks.timing import Row, Trial, compare, timed
from tests.harness.cluster import Cluster, Parts
from tests.harness.server import Server, Workspace

MIB = 1 << 20
_LEASE_SECONDS = 15  # This is the default.
_FEW, _SOME, _MANY = 10, 1000, 10_000
_REQUESTS = 300


def _failover(cluster: Cluster) -> float:
    """Times from killing a workspace's home until one read through another node has ended."""
    cluster.wait_until_settled()
    workspace, data = cluster.nodes[0].workspace(), b""
    for number in range(100):
        workspace.write(f"f{number}", data := os.urandom(MIB))
    home = cluster.home_of(workspace)
    assert home
    away = workspace.using(cluster.apart_from(home).api)

    def fail_over() -> None:
        home.kill()
        if away.read("f99") != data:
            raise AssertionError("The workspace came back changed.")

    seconds = timed(fail_over)()
    home.start()
    return seconds


def _shipped_for_one_file(cluster: Cluster) -> int:
    """Returns the most that any of ten changes ships, in a workspace of 1,024 files of 1 MiB."""
    workspace, sizes = cluster.nodes[0].workspace(), []
    home = cluster.home_of(workspace)
    assert home
    workspace = workspace.using(home.api)
    workspace.sh(
        "for n in $(seq 1024); do head -c 1048576 /dev/urandom > f$n; done", backend="container"
    )
    for number in range(1, 11):
        before, data = cluster.parts.objects(workspace.id), workspace.read(f"f{number}") or b""
        workspace.write(f"f{number}", b"changed" + data[7:])
        after = cluster.parts.objects(workspace.id)
        sizes.append(sum(size for key, size in after.items() if key not in before))
    return max(sizes)


def _fill(node: Server, count: int) -> list[Workspace]:
    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(lambda _: node.workspace(), range(count)))
        list(pool.map(lambda workspace: workspace.write("f", b"x"), made))
    return made


def _held(node: Server) -> tuple[int, int]:
    memory = descriptors = 0
    for process in node.processes():
        with suppress(psutil.NoSuchProcess):
            memory += process.memory_info().rss
            descriptors += process.num_fds()
    return memory, descriptors


def _crowded(parts: Parts) -> Iterator[Row]:
    with Cluster(parts, 1) as quiet, Cluster(parts, 1) as busy:
        few, many = _fill(quiet.nodes[0], _FEW), _fill(busy.nodes[0], _SOME)
        earlier = _held(busy.nodes[0])
        many += _fill(busy.nodes[0], _MANY - _SOME)

        def at_random(among: list[Workspace], is_write: bool) -> Trial:
            def request() -> object:
                workspace = random.choice(among)
                return workspace.write("f", os.urandom(99)) if is_write else workspace.read("f")

            return timed(request)

        for name, is_write in (("read", False), ("write", True)):
            times = compare(at_random(many, is_write), at_random(few, is_write), _REQUESTS)
            yield Row(f"{name} among 10,000 workspaces / among 10", *times, target=1.5)
        memory, descriptors = _held(busy.nodes[0])
        yield Row("memory with 10,000 / with 1,000", memory / MIB, earlier[0] / MIB, 1.5, "MiB")
        yield Row("descriptors with 10,000 / with 1,000", descriptors, earlier[1], 1.5, "")


def rows(rounds: int) -> Iterator[Row]:
    with Parts() as parts:
        with Cluster(parts, 2, lease_seconds=_LEASE_SECONDS) as cluster:
            seconds = statistics.median(_failover(cluster) for _ in range(min(rounds, 3)))
            yield Row("failover with 100 MiB / one lease", seconds, _LEASE_SECONDS, 2)
            shipped = _shipped_for_one_file(cluster)
            yield Row("shipped for a change in 1 GiB / 1 MiB", shipped / 1024, 1024, 1, "KiB")
            yield from _overheads(cluster)
        yield from _crowded(parts)


def _overheads(cluster: Cluster) -> Iterator[Row]:
    at_home = cluster.nodes[0].workspace()
    home = cluster.home_of(at_home)
    assert home
    at_home, away = at_home.using(home.api), at_home.using(cluster.apart_from(home).api)
    with Server() as single:
        alone = single.workspace()

        def write(workspace: Workspace) -> Trial:
            return timed(lambda: workspace.write("f", os.urandom(99)))

        def read(workspace: Workspace) -> Trial:
            return timed(lambda: workspace.read("f"))

        yield Row("write on its home / on one machine", *compare(write(at_home), write(alone), 50))
        yield Row("read on its home / on one machine", *compare(read(at_home), read(alone), 50))
        yield Row(
            "read through another node / on its home", *compare(read(away), read(at_home), 50)
        )
