"""The rows, each group on a server of its own so that its memory is its own."""

from collections.abc import Callable, Iterator, Sequence

from benchmarks.speed import agents, commands, files, searches
from benchmarks.speed.bench import Case, Plain, measure
from benchmarks.timing import Row
from tests.harness.server import Server

Group = Callable[[Server, Plain, float], Iterator[Case]]

# Each group has the other scale at which growth is measured. Some would pass a limit at 10.
GROUPS: dict[str, tuple[Group, float | None]] = {
    "no-ops": (commands.no_ops, None),
    "after-work": (commands.after_much_work, 0.1),
    "first": (commands.first, 0.1),
    "inside": (files.inside, 10),
    "stored": (files.stored, 10),
    "uploaded": (files.uploaded, 10),
    "committed": (files.until_committed, 10),
    "one-byte": (files.one_byte, 0.1),
    "searches": (searches.searches, 10),
    "agents": (agents.crowd, 0.1),
}


def rows(
    new_server: Callable[[], Server], plain: Plain, names: Sequence[str], rounds: int, grows: bool
) -> Iterator[Row]:
    def at(group: Group, scale: float, rounds: int) -> Iterator[Row]:
        with new_server() as server:
            for case in group(server, plain, scale):
                yield measure(server, case, rounds)

    for group, scale in map(GROUPS.__getitem__, names):
        if not (grows and scale):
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
