import argparse
import os
import platform
import sys
from collections.abc import Iterable

from benchmarks import cluster, container, egress, git, history, isolates, observing, pages
from benchmarks.timing import HEADING, Row
from tests.harness.engine import engine, why_no_engine
from tests.harness.server import Server

_WITHOUT_DOCKER = ("git", "cluster", "observing")


def _show(title: str, rows: Iterable[Row]) -> bool:
    """Whether a target was missed."""
    print(f"\n{title}\n{HEADING}", flush=True)
    missed = False
    for row in rows:
        print(row, flush=True)
        missed |= not row.is_met
    return missed


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench")
    parser.add_argument(
        "--only", choices=("isolates", "container", "egress", "history", "pages", *_WITHOUT_DOCKER)
    )
    parser.add_argument("--runtime", choices=("docker", "bubblewrap"), action="append")
    parser.add_argument("--files", choices=("fuse", "copy"), default="fuse")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.only not in _WITHOUT_DOCKER and (reason := why_no_engine()):
        sys.exit(f"The baselines need Docker: {reason}.")
    print(f"{os.cpu_count()} cores, Linux {platform.release()}, Python {platform.python_version()}")
    missed = False
    if options.only in (None, "git"):
        with Server() as server:
            missed |= _show("git", git.rows(server, options.rounds))
    if options.only in (None, "cluster"):
        missed |= _show("cluster", cluster.rows(options.rounds))
    if options.only in (None, "observing"):
        missed |= _show("observability", observing.rows(options.rounds))
    if options.only in _WITHOUT_DOCKER:
        sys.exit("A target was missed." if missed else 0)
    with (
        engine() as docker,
        Server(docker, container_runtime="docker") as host,
        container.plain_container(host) as plain,
    ):
        host.stop()  # It was only needed for its image.
        if options.only in (None, "isolates"):
            with Server(docker, container_runtime="docker") as server:
                missed |= _show("isolates", isolates.rows(server, plain, options.rounds))
        if options.only in (None, "history"):
            with Server() as server:
                missed |= _show("history", history.rows(server, options.rounds))
        if options.only in (None, "pages"):
            with Server() as server:
                missed |= _show("pages", pages.rows(server))
        if options.only in (None, "egress"):
            missed |= _show("egress", egress.rows(docker, options.rounds))
        for runtime in options.runtime or ("docker", "bubblewrap"):
            if options.only not in (None, "container"):
                break
            with Server(docker, container_runtime=runtime, container_files=options.files) as server:
                rows = container.rows(server, plain, options.rounds)
                missed |= _show(f"{runtime}, {options.files}", rows)
    sys.exit("A target was missed." if missed else 0)


if __name__ == "__main__":
    main()
