"""Undo, restore, apply and jobs, wherever a workspace can live."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.execution.contract.gates import asleep_until, wake
from tests.harness.cluster import Cluster, Parts
from tests.harness.postgresql import why_no_postgresql
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.parts import need
from tests.webui.browser.browsing import press, run, session_at, tab, visit, watched_page

pytestmark = [pytest.mark.browser, pytest.mark.container]

_OTHERS = ("docker-fuse", "docker-copy", "bubblewrap-copy", "second-node")


@pytest.fixture(
    scope="module",
    params=["usual", *(pytest.param(one, marks=pytest.mark.thorough) for one in _OTHERS)],
)
def host(request, browser, make_server):
    """Gives a session, and a maker of workspaces, each with the server to reach it through."""
    with ExitStack() as stack:
        if request.param == "second-node":
            need(why_no_postgresql())
            parts = stack.enter_context(Parts())
            cluster = stack.enter_context(Cluster(parts, 2, container_runtime="bubblewrap"))
            server = next(node for node in cluster.nodes if "Password:" in node.first_log)
        elif request.param == "usual":
            server = request.getfixturevalue("server")
        else:
            server = stack.enter_context(make_server(request.param))
            # A new engine first imports the image, which can outlast the browser's patience.
            server.container_workspace().sh("true")

        def place():
            made = server.container_workspace()
            is_clustered = request.param == "second-node"
            return made, cluster.apart_from(cluster.home_of(made)) if is_clustered else server

        yield session_at(browser, server, server.admin_password), place


@pytest.fixture
def placed(host):
    workspace, through = host[1]()
    yield workspace, through
    workspace.delete()


@pytest.fixture
def workspace(placed):
    return placed[0]


@pytest.fixture
def page(browser, host, placed):
    with watched_page(browser, placed[1]) as page:
        page.context.add_cookies(host[0])
        yield page


def test_a_command_is_undone_in_parts_and_a_snapshot_brings_it_back(page, workspace):
    visit(page, workspace)
    _, status = run(page, "set -e\necho 1 | tee a b c", "container")
    expect(status).to_have_text("completed")
    checked(workspace.post("/snapshots", name="all-three"))
    press(page, "See the diff", "link")
    execution = page.url.partition("#")[0]
    page.get_by_label("Choose b").check()
    press(page, "Undo the ticked files")
    expect(page.get_by_text("Undid part of the command's changes.")).to_be_visible()
    assert workspace.sh("ls") == "a\nc\n"
    page.goto(execution)
    expect(page.locator("#diff summary", has_text="undone")).to_contain_text("b")
    press(page, "Undo")
    tab(page, "Console")
    expect(page.locator("#executions li", has_text="echo 1 |")).to_contain_text("undone")
    assert workspace.sh("ls") == ""

    tab(page, "Timeline")
    press(page, "Restore", "link")
    press(page, "Restore")
    expect(page.get_by_text("Restored the snapshot all-three.")).to_be_visible()
    assert workspace.sh("cat a b c") == "1\n1\n1\n"
    page.goto(execution)
    expect(page.get_by_role("button", name="Undo", exact=True)).to_be_visible()


def test_a_restore_names_the_job_in_its_way_and_can_stop_it(page, workspace):
    workspace.write("app.txt", b"old")
    workspace.sh("while :; do echo line; sleep 0.1; done >server.log &")
    workspace.write("app.txt", b"new")
    visit(page, workspace, "/revisions/1/restore")
    seen = workspace.show()["revision"]
    eventually(lambda: workspace.show()["revision"] > seen)
    press(page, "Restore")
    expect(page.get_by_role("main")).to_contain_text("server.log, by the background job")
    page.get_by_role("button", name="and restore").click()

    expect(page.get_by_text("Restored revision 1.")).to_be_visible()
    assert workspace.sh("ls; cat app.txt") == "app.txt\nold"


def test_uncertain_work_is_marked_and_what_is_still_held_can_be_applied(page, workspace):
    first = workspace.begin(f"echo one >>log; {asleep_until('go')}")
    workspace.exec("echo two | tee ours >>log", id="second")
    wake(workspace, "go", first)
    for route in ("/console", "/timeline", "/executions/second"):
        visit(page, workspace, route)
        expect(page.get_by_text("writer uncertain").first).to_be_visible()
    press(page, "Undo")
    press(page, "Undo, and keep others' work")
    expect(page.get_by_text("Left as it was: log")).to_be_visible()

    workspace.exec("touch a b", commit="never", id="held")
    checked(workspace.post("/executions/held/apply", paths=["a"]))
    visit(page, workspace, "/executions/held")
    press(page, "See what is held back", "link")
    press(page, "Apply")
    expect(page.get_by_text("Applied the command's changes.")).to_be_visible()
    assert workspace.paths() == ["a", "b", "log"]
