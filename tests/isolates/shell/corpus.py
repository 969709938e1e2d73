"""The scripts in cases/. All are model-written, and start from the files of everyday.json."""

import json
import re
from pathlib import Path

_FOLDER = Path(__file__).with_name("cases")
_EVERYDAY = json.loads((_FOLDER / "everyday.json").read_text())

FILES = {path: text.encode() for path, text in _EVERYDAY["files"].items()}
SCRIPTS = {f"everyday/{name}": script for name, script in _EVERYDAY["scripts"].items()}
for _path in sorted(_FOLDER.glob("*.sh")):
    for _name, _script in re.findall(r"(?ms)^#### (\S+)\n(.*?)\n(?=#### |\Z)", _path.read_text()):
        SCRIPTS[f"{_path.stem}/{_name}"] = _script
