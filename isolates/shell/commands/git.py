"""git, which is in `isolates.git`."""

from isolates.git import needs
from isolates.shell.process import Process
from isolates.shell.usage import command


@command("git", None, vet=needs.of, trouble=128)
async def git(p: Process) -> int:
    from isolates.git import main  # The nursery has loaded it. The router must not load dulwich.

    return await main.run(p)
