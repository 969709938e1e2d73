"""The OpenAPI schema, as a generator of clients reads it."""

import pytest

from egress.api.fields import PolicyFields
from tests.harness.server import checked


@pytest.fixture(scope="module")
def schema(application):
    return checked(application.api.get("/schema"))


@pytest.fixture(scope="module")
def shapes(schema):
    return schema["components"]["schemas"]


@pytest.fixture(scope="module")
def operations(schema):
    every = [one for methods in schema["paths"].values() for one in methods.values()]
    by_id = {one["operationId"]: one for one in every}
    assert len(by_id) == len(every)
    return by_id


def test_a_request_needs_only_its_required_fields(shapes):
    with_default = [
        f"{name}.{field}"
        for name, shape in shapes.items()
        for field, described in shape.get("properties", {}).items()
        if "default" in described
    ]

    assert with_default == []
    assert shapes["Exec"]["required"] == ["source"]
    assert shapes["NewWorkspace"]["required"] == shapes["PolicyFields"]["required"] == ["name"]
    assert "required" not in shapes["PatchedWorkspaceSettings"]


def test_defaults_are_still_described(shapes):
    fields = shapes["Exec"]["properties"]

    assert fields["backend"]["description"] == 'Default: `"auto"`.'
    assert fields["interactive"]["description"] == "stdin stays open. Default: `false`."
    assert shapes["RestoreFields"]["properties"]["path"]["description"].count("Default") == 1
    assert "description" not in shapes["Exec"]


def test_a_reply_has_every_field_but_a_few(shapes):
    optional = {
        name: missing
        for name, shape in shapes.items()
        if name.endswith(("Reply", "Page"))
        and (missing := shape["properties"].keys() - shape.get("required", ()))
    }

    assert optional == {
        "MatchReply": {"before", "after", "encoding"},
        "ProblemReply": {"path", "paths"},
    }
    assert PolicyFields(data={"name": "alone"}).is_valid()


def test_a_query_has_no_null_and_few_required_parameters(operations):
    asked = [
        (name, parameter)
        for name, operation in operations.items()
        for parameter in operation.get("parameters", ())
        if parameter["in"] != "path"
    ]

    assert [(name, one["name"]) for name, one in asked if one["schema"].get("nullable")] == []
    assert {(name, one["name"]) for name, one in asked if one.get("required")} == {
        ("file_grep", "query"),
        ("file_read_many", "name"),
        ("workspace_compare", "source"),
    }


@pytest.mark.parametrize("name", ["file_write", "archive_import", "container_file_write"])
def test_an_upload_is_required_and_binary(operations, name):
    binary = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}

    assert operations[name]["requestBody"] == {"content": binary, "required": True}


def test_events_are_not_json(operations):
    content = operations["exec_events"]["responses"]["200"]["content"]

    assert content == {"text/event-stream": {"schema": {"type": "string"}}}


def test_no_operation_was_numbered_to_make_its_id_unique(operations):
    assert [name for name in operations if not name.replace("_", "").isalpha()] == []
