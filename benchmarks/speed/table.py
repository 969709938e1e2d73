"""The rows, each group on a server of its own so that its memory is its own."""

from collections.abc import Callable, Iterator, Sequence

from benchmarks.speed import agents, commands, files, searches, starts
from benchmarks.speed.bench import Case, Plain, measure
from benchmarks.speed.hosts import Hosts
from benchmarks.timing import Row
from tests.harness.server import Server

Group = Callable[[Hosts, Plain, float], Iterator[Case]]


def _served(cases: Callable[[Server, Plain, float], Iterator[Case]]) -> Group:
    def group(hosts: Hosts, plain: Plain, scale: float) -> Iterator[Case]:
        with hosts.usual() as server:
            yield from cases(server, plain, scale)

    return group


# Each group has the other scale at which growth is measured. Some would pass a limit at 10.
GROUPS: dict[str, tuple[Group, float]] = {
    "starts": (starts.first_command, 10),
    "many-starts": (starts.many_at_once, 0.1),
    "memory": (starts.memory, 10),
    "user": (starts.ordinary_user, 0.1),
    "no-ops": (_served(commands.no_ops), 10),
    "after-work": (_served(commands.after_much_work), 0.1),
    "first": (_served(commands.first), 0.1),
    "inside": (_served(files.inside), 10),
    "stored": (_served(files.stored), 10),
    "uploaded": (_served(files.uploaded), 10),
    "first-search": (_served(files.first_search), 10),
    "committed": (_served(files.until_committed), 10),
    "one-byte": (_served(files.one_byte), 0.1),
    "searches": (_served(searches.searches), 10),
    "agents": (_served(agents.crowd), 0.1),
}


def rows(
    hosts: Hosts, plain: Plain, names: Sequence[str], rounds: int, grows: bool
) -> Iterator[Row]:
    def at(group: Group, scale: float, rounds: int) -> Iterator[Row]:
        return (measure(case, rounds) for case in group(hosts, plain, scale))

    for group, scale in map(GROUPS.__getitem__, names):
        if not grows:
            yield from at(group, 1, rounds)
            continue
        usual = list(at(group, 1, rounds))
        for row, other in zip(usual, at(group, scale, 1 if scale > 1 else rounds), strict=True):
            small, large = (row, other) if scale > 1 else (other, row)
            yield row._replace(
                growth=f"x10: {large.ours / small.ours:.1f} "
                f"(baseline {large.baseline / small.baseline:.1f}), "
                f"{small.peak_mib:.0f} to {large.peak_mib:.0f} MiB"
            )
