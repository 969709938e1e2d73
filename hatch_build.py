"""Puts xterm.js into the wheel. In a checkout, `scripts/setup` fetches it."""

import runpy
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Hook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version != "editable":
            runpy.run_path(f"{self.root}/webui/xterm.py", run_name="__main__")
            build_data["artifacts"].append("webui/static/webui/xterm/")
