import re

from e2b.sandbox_sync.commands.command import Commands
from e2b.sandbox_sync.commands.pty import Pty
from e2b.sandbox_sync.filesystem.filesystem import Filesystem
from e2b_code_interpreter import Sandbox

from tests.parts import ROOT


def test_the_guide_gives_the_state_of_every_method():
    guide = (ROOT / "docs" / "e2b.md").read_text()
    rows = re.findall(r"(?m)^\|(.*?)\| (?:Supported|Different|Refused) \|", guide)
    classes = {"": Sandbox, "commands.": Commands, "pty.": Pty, "files.": Filesystem}
    methods = {
        prefix + name
        for prefix, kind in classes.items()
        for name in dir(kind)
        if not name.startswith("_") and callable(getattr(kind, name))
    }

    assert methods ^ set(re.findall(r"`(.*?)`", "".join(rows))) == {
        "git",
        "Template",
        "Volume",
        "Secret",
    }
