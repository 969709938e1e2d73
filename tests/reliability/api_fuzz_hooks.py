"""Names that exist in the fuzzed server, so that generated requests get past its lookups."""

import json
import random
from pathlib import Path

import schemathesis

_PATHS = ["a", "l", "d", "d/b", "d/new", "new", "/workspace", ".git"]
_REAL = {
    "path": _PATHS,
    "destination": _PATHS,
    "cwd": _PATHS,
    "source": [*_PATHS, "echo 1 >>a", "cat d/b; cp -r d e"],
    "paths": [["a"], ["d/b", "l"]],
    "revision": [0, 1, 2],
    "execution": ["first"],
    "backend": ["shell", "javascript", "auto"],
    "argv": [["status"], ["log"], ["diff", "HEAD"]],
    "edits": [[{"old_text": "1", "new_text": "2"}], [{"old_text": ""}]],
    **{kind: ["one"] for kind in ("artifact", "policy", "secret", "snapshot")},
}
# The API's schema does not describe a tool's arguments.
_TOOLS = json.loads(Path("tools.json").read_text())
_ANY = [None, True, -1, 0, 1, 2**70, 0.5, "", "*", "(", "\0", "\ud800", "é" * 5000, [], [1], {}]
_chance = random.Random(0)


@schemathesis.hook
def before_call(context, case, kwargs):
    if "tool" in (case.path_parameters or ()) and case.media_type == "application/json":
        tool = _chance.choice(_TOOLS)
        schema, case.path_parameters["tool"] = tool["input_schema"], tool["name"]
        names = [*schema.get("required", ()), _chance.choice(sorted(schema["properties"]))]
        case.body = {name: _chance.choice(_ANY) for name in names}
    for fields in (case.path_parameters, case.query, case.body):
        for name in sorted(_REAL.keys() & fields.keys()) if isinstance(fields, dict) else ():
            if _chance.random() < 0.7:
                fields[name] = _chance.choice(_REAL[name])
