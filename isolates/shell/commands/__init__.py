"""The shell's commands. Importing a module enters its commands in the table."""

import importlib
import pkgutil

from isolates.shell.usage import COMMANDS

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["COMMANDS"]
