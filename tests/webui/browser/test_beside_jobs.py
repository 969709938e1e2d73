import pytest
from playwright.sync_api import expect

from tests.execution.contract.gates import asleep_until, wake
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.webui.browser.test_in_chromium import press, visit

pytestmark = [pytest.mark.browser, pytest.mark.container]


def test_a_restore_names_the_job_in_its_way_and_can_stop_it(page, server):
    workspace = server.container_workspace()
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
    workspace.delete()


def test_uncertain_work_is_marked_and_what_is_still_held_can_be_applied(page, server):
    workspace = server.container_workspace()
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
    press(page, "Apply these changes")
    expect(page.get_by_text("Applied the command's changes.")).to_be_visible()
    assert workspace.paths() == ["a", "b", "log"]
    workspace.delete()
