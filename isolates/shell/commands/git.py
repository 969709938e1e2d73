"""git, which is in `isolates.git`."""

from isolates.shell.process import Process
from isolates.shell.usage import Args, command


def _inputs(args: Args) -> list[str]:
    has_dash = {"-", "-F-", "--file=-"} & {*args.operands}
    return ["-"] if has_dash and "commit" in args.operands else []


@command("git", None, _inputs, trouble=128)
async def git(p: Process) -> int:
    from isolates.git import main  # The nursery has loaded it. The server need not load dulwich.

    return await main.run(p)
