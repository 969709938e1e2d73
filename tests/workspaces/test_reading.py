import pytest

from primitives.errors import DeskhandError
from tests.webui.world import World
from workspaces.services import reading, retention


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("begin", "way"), [(reading.open_file, "read"), (reading.open_archive, "pack")]
)
def test_a_download_keeps_its_revision_from_before_its_first_byte(begin, way):
    world = World()
    world.write("f", b"first")
    download = begin(world.actor, reading.Source(world.workspace, b"f"))
    world.write("f", b"second")
    retention.collect(world.workspace, seconds=0)

    assert b"first" in b"".join(getattr(download, way)())

    del download
    retention.collect(world.workspace, seconds=0)
    with pytest.raises(DeskhandError, match="Revision 1 has expired"):
        begin(world.actor, reading.Source(world.workspace, b"f", 1))
