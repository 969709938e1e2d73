"""Runs one git command in the shell's process."""

import importlib
import pkgutil

from isolates.shell import codec
from isolates.shell.errors import FileError, Unsupported
from isolates.shell.git import commands
from isolates.shell.git.errors import GitError
from isolates.shell.git.invocation import SUBCOMMANDS, Git
from isolates.shell.process import Process

_USAGE_STATUS = 129

for _module in pkgutil.iter_modules(commands.__path__):
    importlib.import_module(f"{commands.__name__}.{_module.name}")


async def run(process: Process) -> int:
    try:
        git = Git(process)
        return await SUBCOMMANDS[git.command].run(git) or 0
    except GitError as problem:
        process.write(codec.raw(f"{problem}\n") if str(problem) else b"", 2)
        return problem.status
    except FileError as problem:
        process.write(codec.raw(f"fatal: {problem}\n"), 2)
        return 128
    except Unsupported as lacking:
        await process.drain()
        process.files.link.refuse(lacking, _USAGE_STATUS)
