from pathlib import Path

import pytest

from tests.harness.server import checked


@pytest.mark.container
def test_file_operations_give_what_node_gives(container_server):
    source = Path(__file__).with_name("operations.mjs").read_text()
    ours, nodes = container_server.workspace(), container_server.workspace()
    outputs = (
        ours.sh(source, backend="javascript"),
        nodes.sh("node --input-type=module", stdin=source),
    )
    trees = [checked(workspace.get("/fs/find"))["results"] for workspace in (ours, nodes)]
    nodes.delete()

    assert outputs[0].splitlines() == outputs[1].splitlines()
    assert outputs[0].count('"ENOENT"') > 10
    assert [[entry | {"mtime": None} for entry in tree] for tree in trees] == [
        [entry | {"mtime": None} for entry in trees[1]]
    ] * 2
