"""Nothing that was typed is lost, and a page outlasts trouble."""

import pytest
from playwright.sync_api import expect

from tests.harness.server import checked
from tests.webui.browser.browsing import press, run, sign_in, tab, visit

pytestmark = [pytest.mark.browser, pytest.mark.container]


def edit(page, workspace, typed):
    workspace.write("f", b"one\n2\n3\n4\nfive\n")
    visit(page, workspace, "/edit/f")
    page.get_by_label("Contents").fill(typed)
    page.on("dialog", lambda dialog: dialog.accept())


def test_an_edit_outlasts_the_end_of_the_session(page, server, workspace):
    edit(page, workspace, "typed")
    page.context.clear_cookies(name="sessionid")
    press(page, "Save")
    expect(page.get_by_label("What you typed")).to_have_value("typed")
    press(page, "Sign in", "link")
    sign_in(page, server.admin_password)
    expect(page.get_by_label("Contents")).to_have_value("typed")
    press(page, "Save")
    press(page, "Edit", "link")

    expect(page.get_by_label("Contents")).to_have_value("typed")
    assert (page.get_by_text("earlier").count(), workspace.read("f")) == (0, b"typed")


def test_an_edit_outlasts_a_rename_and_buries_no_later_change(page, workspace):
    edit(page, workspace, "ONE\n2\n3\n4\nfive\n")
    workspace.write("f", b"one\n2\n3\n4\nFIVE\n")
    checked(workspace.api.patch(workspace.url, json={"name": f"{workspace.name}-2"}))
    workspace = type(workspace)(workspace.api, f"{workspace.name}-2", workspace.id)
    press(page, "Save")
    expect(page.get_by_role("heading", name="Not found")).to_be_visible()
    visit(page, workspace, "/edit/f")
    page.get_by_label("Contents").press("x")
    page.get_by_label("Contents").press("Backspace")
    press(page, "Go on with it", "link")
    expect(page.get_by_text("This is what you typed earlier")).to_be_visible()
    press(page, "Save")

    expect(page.get_by_text("Both changes are kept")).to_be_visible()
    assert workspace.read("f") == b"ONE\n2\n3\n4\nFIVE\n"


def test_a_clash_is_on_screen_and_cancel_drops_the_text(page, workspace):
    edit(page, workspace, "mine")
    workspace.write("f", b"theirs\n")
    press(page, "Save")
    expect(page.locator("tr.add")).to_be_in_viewport()
    expect(page.get_by_label("Contents")).to_have_value("mine")
    press(page, "Cancel", "link")
    press(page, "Edit", "link")

    expect(page.get_by_label("Contents")).to_have_value("theirs\n")
    assert page.get_by_text("earlier").count() == 0


def test_a_draft_hides_no_later_setting_and_goes_at_sign_out(page, workspace):
    visit(page, workspace, "/settings")
    page.get_by_label("Environment").fill("SECRET=hunter2")
    tab(page, "Timeline")
    checked(workspace.api.patch(workspace.url, json={"egress": {"default": "all"}}))
    tab(page, "Settings")
    expect(page.get_by_label("Environment")).to_have_value("SECRET=hunter2")
    expect(page.get_by_label("Network policy")).to_have_value("all")
    page.context.clear_cookies(name="sessionid")
    page.goto("/login")

    assert page.evaluate("sessionStorage.length") == 0


def test_the_console_keeps_its_command_and_its_list_stays_live(page, workspace):
    command, keeps = page.get_by_label("Command", exact=True), page.get_by_label("Keep its changes")
    visit(page, workspace, "/console")
    command.fill("rm -r data")
    keeps.select_option("never")
    press(page, "Filter")
    tab(page, "Timeline")
    tab(page, "Console")
    expect(command).to_have_value("rm -r data")
    expect(keeps).to_have_value("never")

    page.get_by_label("Folder").fill("../out")
    press(page, "Run")
    expect(page.get_by_role("alert")).to_contain_text("outside")
    workspace.exec("echo from an agent", backend="shell")
    expect(page.locator("#executions")).to_contain_text("echo from an agent")
    page.get_by_label("Folder").fill("")
    press(page, "Run")
    expect(page.locator(".run")).to_contain_text("rm -r data")
    expect(command).to_have_value("")


def test_stop_while_offline_stays_on_the_page(page, workspace):
    visit(page, workspace)
    _, status = run(page, "sleep 800", "shell")
    expect(status).to_have_text("running")
    page.context.set_offline(True)
    press(page, "Stop")
    expect(page.get_by_role("alert")).to_contain_text("It was not stopped")
    page.context.set_offline(False)
    press(page, "Stop")

    expect(status).to_have_text("cancelled")
