"""The shell's commands. Importing a module enters its commands in the table.

bashkit gives the language and awk. Its other commands ignore options, cut output short or damage
binary data, and still exit with 0, and its file system interface has no times or hard links. Ours
list their options, and refuse any other.
"""

import importlib
import pkgutil

from isolates.shell.usage import COMMANDS

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["COMMANDS"]
