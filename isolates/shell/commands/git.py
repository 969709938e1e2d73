"""git, whose code is in `isolates.shell.git`."""

from isolates.shell.process import Process
from isolates.shell.usage import Args, command


def _inputs(args: Args) -> list[str]:
    has_dash = {"-", "-F-", "--file=-"} & {*args.operands}
    return ["-"] if has_dash and "commit" in args.operands else []


@command("git", None, _inputs, error_status=128)
async def git(p: Process) -> int:
    # The fork server has loaded it. The server and the worker need not load dulwich.
    from isolates.shell.git import main

    return await main.run(p)
