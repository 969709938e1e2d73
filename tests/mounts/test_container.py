import pytest
from django.conf import settings

from computerd.files.volume import why_no_fuse
from computerd.image.cache import ImageCache
from computerd.runtimes.bubblewrap import Bubblewrap
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.mounts.sources import Mounted
from tests.mounts.test_read_only import FILES, entries
from tests.parts import need

pytestmark = [pytest.mark.container, pytest.mark.thorough("copy")]

SHOW = "cd up/m; find . -printf '%p %m\\n' | sort; cat a sub/b"


@pytest.fixture(params=["fuse", "copy"])
def host(request):
    has_image = ImageCache(str(settings.CACHE_DIR)).archive.exists()
    need(None if has_image else "the sandbox image is not built")
    need(Bubblewrap(settings.CONTAINER).why_unavailable())
    need(why_no_fuse() if request.param == "fuse" else None)
    return request.getfixturevalue("local" if request.param == "fuse" else "s3")


@pytest.fixture
def workspace(host):
    made = host.container_workspace()
    yield made
    made.delete()


def test_changes_are_dropped_and_listed(host, workspace):
    Mounted(workspace, host.storage(host, FILES).name)
    seen, stored = workspace.sh(SHOW), entries(workspace)
    for number, (script, listed) in enumerate(
        {
            "echo x >up/m/a; rm up/m/sub/b; : >up/m/new": ["up/m/a", "up/m/new", "up/m/sub/b"],
            "chmod 700 up/m": ["up/m"],
            "ln up/m/a hard": [],
            "echo x >>hard": ["up/m/a"],
            "mv up moved": ["up/m/a", "up/m/sub/b"],
            "rm -r up; echo x >up": ["up", "up/m/a", "up/m/sub/b"],
        }.items()
    ):
        done = workspace.exec(f"{script}; echo kept >own{number}")
        assert [one["path"][11:] for one in done["skipped"]] == listed, script
        assert workspace.read(f"own{number}") == b"kept\n"
        after = workspace.exec(SHOW)
        assert (after["stdout"], after["skipped"], after["revision"]) == (seen, [], None)
        assert entries(workspace) == stored
    assert (workspace.read("hard"), workspace.read("moved/m/a")) == (b"a\nx\n", b"a\n")

    for commit in ("always", "on_success", "never"):
        done = workspace.exec("echo x >up/m/a", commit=commit)
        assert (len(done["skipped"]), done["revision"]) == (1, None)
        assert not any(done["changes"].values())
        assert workspace.sh(SHOW) == seen


def test_a_running_container_follows_mounts(host, workspace):
    source = host.storage(host, FILES)
    workspace.sh("sleep 600 >/dev/null 2>&1 &")
    mount = Mounted(workspace, source.name)
    Mounted(workspace, source.name, "rw", mode="read-write")
    done = workspace.exec("cat up/m/a; echo x >up/m/a; echo new >rw/new")
    assert (done["stdout"], len(done["skipped"])) == ("a\n", 1)
    assert len(workspace.exec("mv rw away")["skipped"]) == 3
    assert workspace.sh("cat up/m/a rw/new") == "a\nnew\n"

    checked(workspace.delete(mount.url))
    assert workspace.exec("mkdir up/m && echo own >up/m/a")["skipped"] == []
    assert workspace.read("up/m/a") == b"own\n"
    eventually(lambda: workspace.events(action="mount.write_back"))
    assert source.files() == FILES | {"new": b"new\n"}
    assert len(checked(workspace.get("/processes"))["results"]) == 1


def test_auto_sees_what_is_mounted(host):
    workspace = host.workspace(skills=True)
    Mounted(workspace, host.storage(host, {"large": bytes(5 << 20)}).name)
    result = workspace.exec("wc -c up/m/large; head -1 .agents/skills/exec/SKILL.md")

    assert (result["backend"], result["stdout"]) == ("shell", f"{5 << 20} up/m/large\n---\n")
    workspace.delete()


def test_a_move_into_a_read_only_mount_loses_nothing(host, workspace):
    Mounted(workspace, host.storage(host, FILES).name)
    workspace.sh("mkdir -p d/e; echo precious > d/e/f; echo other > g; echo gone > h")
    result = workspace.exec("mv d g up/m/; rm h")

    assert "/workspace/g" in [one["path"] for one in result["skipped"]]
    assert [workspace.read(path) for path in ("d/e/f", "g", "h")] == [
        b"precious\n",
        b"other\n",
        None,
    ]
    assert workspace.sh("cat d/e/f g; ls up/m") == "precious\nother\na\nsub\n"
