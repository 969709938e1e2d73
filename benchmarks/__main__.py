"""Runs the benchmarks that the options select, and fails if one misses its target."""

import argparse
import os
import platform
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from benchmarks import (
    chart,
    cluster,
    egress,
    git,
    history,
    live,
    observing,
    pages,
    pauses,
    templates,
)
from benchmarks.speed import table
from benchmarks.speed.bench import plain_container
from benchmarks.speed.hosts import Hosts
from benchmarks.timing import HEADING, Row
from computerd.runtimes import RUNTIMES
from tests.harness.engine import engine, why_no_engine
from tests.harness.server import Server

Options = argparse.Namespace


def _with_docker(work: Callable[[dict[str, str]], Iterable[Row]]) -> Iterator[Row]:
    if reason := why_no_engine():
        sys.exit(f"The baselines need Docker: {reason}.")
    with engine() as docker:
        yield from work(docker)


def _with_server(work: Callable[[Server], Iterable[Row]]) -> Iterator[Row]:
    with Server() as server:
        yield from work(server)


def _speed(options: Options, docker: dict[str, str]) -> Iterator[Row]:
    names = [name for name in options.only if name in table.GROUPS] or [*table.GROUPS]
    with Server(docker, container_runtime="docker") as host, plain_container(host) as plain:
        host.stop()  # It was only needed for its image.
        for runtime in options.runtime or ["docker"]:
            print(f"On {runtime}, with {options.files}:")
            with Hosts(docker, runtime, options.files) as hosts:
                yield from table.rows(hosts, plain, names, options.rounds, options.growth)


_PARTS: dict[str, Callable[[Options], Iterable[Row]]] = {
    "speed": lambda o: _with_docker(partial(_speed, o)),
    "egress": lambda o: _with_docker(partial(egress.rows, rounds=o.rounds)),
    "git": lambda o: _with_server(partial(git.rows, rounds=o.rounds)),
    "history": lambda o: _with_server(partial(history.rows, rounds=o.rounds)),
    "pauses": lambda o: _with_docker(partial(pauses.rows, rounds=o.rounds)),
    "live": lambda o: _with_docker(partial(live.rows, rounds=o.rounds)),
    "templates": lambda o: _with_docker(partial(templates.rows, rounds=o.rounds)),
    "pages": lambda _: _with_server(pages.rows),
    "cluster": lambda o: cluster.rows(o.rounds),
    "observing": lambda o: observing.rows(o.rounds),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench")
    parser.add_argument("--only", choices=(*_PARTS, *table.GROUPS), nargs="+", default=[*_PARTS])
    parser.add_argument("--runtime", choices=RUNTIMES, action="append")
    parser.add_argument("--files", choices=("fuse", "copy"), default="fuse")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--growth", action="store_true", help="also at ten times the size")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the ratios in")
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, Linux {platform.release()}, Python {platform.python_version()}")
    rows = []
    for name in dict.fromkeys("speed" if name in table.GROUPS else name for name in options.only):
        print(f"\n{name}\n{HEADING}", flush=True)
        for row in _PARTS[name](options):
            print(row, flush=True)
            rows.append(row)
    if options.chart:
        options.chart.write_text(chart.svg(rows))
    sys.exit(0 if all(row.is_met for row in rows) else "A target was missed.")


if __name__ == "__main__":
    main()
