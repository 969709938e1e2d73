import argparse
import os
import platform
import sys

from benchmarks import container
from benchmarks.timing import HEADING
from tests.harness.engine import engine, why_no_engine
from tests.harness.server import Server


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench")
    parser.add_argument("--runtime", choices=("docker", "bubblewrap"), action="append")
    parser.add_argument("--files", choices=("fuse", "copy"), default="fuse")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if reason := why_no_engine():
        sys.exit(f"The baselines need Docker: {reason}.")
    print(f"{os.cpu_count()} cores, Linux {platform.release()}, Python {platform.python_version()}")
    missed = False
    with (
        engine() as docker,
        Server(docker, container_runtime="docker") as host,
        container.plain_container(host) as plain,
    ):
        host.stop()  # It was only needed for its image.
        for runtime in options.runtime or ("docker", "bubblewrap"):
            print(f"\n{runtime}, {options.files}\n{HEADING}", flush=True)
            with Server(docker, container_runtime=runtime, container_files=options.files) as server:
                for row in container.rows(server, plain, options.rounds):
                    print(row, flush=True)
                    missed |= not row.is_met
    sys.exit("A target was missed." if missed else 0)


if __name__ == "__main__":
    main()
