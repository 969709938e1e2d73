"""The client's types and methods, held to the schema of a running server."""

import json
import re
import subprocess

import pytest
from jsonschema import Draft7Validator

from tests.client_ts.package import PACKAGE
from tests.harness.programs import run
from tests.harness.server import checked

pytestmark = pytest.mark.container


@pytest.fixture
def schema(server):
    return checked(server.api.get("/schema"))


def as_json_schema(shape):
    """OpenAPI 3.0 has its own word for null. A field that it does not list is refused too."""
    if isinstance(shape, list):
        return [as_json_schema(one) for one in shape]
    if not isinstance(shape, dict):
        return shape
    strict = {name: as_json_schema(one) for name, one in shape.items()}
    if "properties" in shape:
        strict["additionalProperties"] = False
    return {"anyOf": [strict, {"type": "null"}]} if shape.get("nullable") else strict


def test_the_types_are_those_of_the_schema(schema):
    command = ["node", PACKAGE / "scripts/types.js"]
    generated = subprocess.check_output(command, input=json.dumps(schema), text=True)
    is_current = generated == (PACKAGE / "src/schema.ts").read_text()

    assert is_current, "The API has changed. Run `make types`."


def test_every_route_has_a_method_and_every_reply_fits_its_type(server, schema):
    printed = run(server, "node", PACKAGE / "dist/test/tour.js")
    calls = [json.loads(line) for line in printed.splitlines()]
    components = as_json_schema(schema["components"])
    unused, misfits = [], []
    for path, operations in schema["paths"].items():
        pattern = re.sub(r"\{\w+\}", "[^/]+", re.sub(r"\{(path|file)\}", ".+", path))
        for method, operation in operations.items():
            route, replies = f"{method.upper()} {pattern}", operation["responses"]
            made = [call for call in calls if re.fullmatch(route, call["request"])]
            if not made and "101" not in replies:  # The client opens no WebSocket.
                unused.append(operation["operationId"])
            for call in (call for call in made if "reply" in call):
                declared = replies.get(str(call["status"])) or replies[f"{call['status'] // 100}XX"]
                shape = declared["content"]["application/json"]["schema"]
                faults = Draft7Validator(shape | {"components": components}).iter_errors
                misfits += [(route, one.json_path, one.message) for one in faults(call["reply"])]

    assert (unused, misfits) == ([], [])
