import asyncio
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.egress.policies import make_policy
from tests.harness import programs
from tests.harness.server import Workspace
from tests.toolkit.calling import IN_ONE_WORKSPACE, list_with_settings
from tests.webui.browser.browsing import press, run, tab, upload, visit

pytestmark = [pytest.mark.browser, pytest.mark.container]


def test_from_signing_in_to_the_audit_log(page, server, origin):
    policy = make_policy(server, allow_networks=["127.0.0.1/32"])
    page.goto("/")
    press(page, "New workspace", "link")
    page.get_by_label("Name").fill("tour")
    page.get_by_label("Network policy").select_option(policy)
    press(page, "Create workspace")
    expect(page.get_by_text("No files yet")).to_be_visible()
    workspace = Workspace(server.api, "tour", "")

    upload(page, "notes.txt", b"one\ntwo\n")
    expect(page.locator("#listing")).to_contain_text("notes.txt")

    # It cannot end until the file "go" exists, so what is seen before that came live.
    script = r"printf '\033[32mstarted\033[0m\n'; until [ -e go ]; do sleep .05; done"
    script = f"sleep .5; {script}; sed -i s/two/deux/ notes.txt; echo finished"
    output, status = run(page, script, "container")
    expect(output.locator(".fg2")).to_have_text("started")
    expect(status).to_have_text("running")
    workspace.write("go", b"")
    expect(status).to_have_text("completed")
    expect(output).to_have_text("started\nfinished")

    press(page, "See the diff", "link")
    expect(page.locator("tr.del")).to_contain_text("two")
    expect(page.locator("tr.add")).to_contain_text("deux")
    press(page, "Undo")
    expect(page.get_by_text("Undid the command's changes.")).to_be_visible()
    assert workspace.read("notes.txt") == b"one\ntwo\n"

    output, status = run(page, f"curl -fsS http://{origin}/", "shell")
    expect(status).to_contain_text("failed")
    expect(page.locator(".notice.warning")).to_contain_text(f"policy '{policy}' denies")
    tab(page, "Audit")
    press(page, f"Allow {origin}", "link")
    press(page, "Edit the draft in the admin", "link")
    expect(page.get_by_label("Add hosts to allow")).to_have_value(origin)
    press(page, "Save")
    expect(page.get_by_text(f"Added: allow {origin}")).to_be_visible()
    page.locator("#branding").get_by_role("link", name="Workspaces").click()
    press(page, "tour", "link")
    output, status = run(page, f"curl -fsS http://{origin}/", "shell")
    expect(output).to_have_text("hello from the origin")
    expect(status).to_have_text("completed")

    page.goto("/teams/default/audit")
    page.get_by_label("Actor").fill("user:admin")
    page.get_by_label("Hide reads").check()
    press(page, "Filter")
    expect(page).to_have_url(f"{server.url}/teams/default/audit?actor=user%3Aadmin&hide_reads=on")
    rows = [row.split("\t") for row in page.locator("#events tbody tr").all_inner_texts()]
    story = iter((row[1], row[-1]) for row in reversed(rows))
    for step in ("auth.login", "workspace.create", "file.write", "exec.commit", "exec.undo"):
        assert (step, "allowed") in story
    assert ("egress.request", "denied") in story
    assert ("policy.update", "allowed") in story
    assert ("egress.request", "allowed") in story

    page.locator("tr.denied a").first.click()
    page.get_by_label("Note").fill("Expected.")
    press(page, "Mark as reviewed")
    expect(page.locator(".badge.reviewed")).to_be_visible()
    press(page, "Execution", "link")
    expect(page.locator("#network")).to_contain_text("denied")
    tab(page, "Audit")
    page.get_by_text("Export", exact=True).click()
    with page.expect_download() as download:
        press(page, "JSON Lines", "link")
    actions = [
        json.loads(line)["action"] for line in download.value.path().read_text().splitlines()
    ]
    assert actions[:2] == ["workspace.create", "file.write"]
    press(page, "Verify the chain")
    expect(page.get_by_text("The chain was whole")).to_be_visible()


@pytest.mark.parametrize(
    ("backend", "source"),
    [
        ("container", "echo '<b>up</b>'; sleep 999"),
        ("shell", "echo '<b>up</b>'; sleep 800"),
        ("javascript", "console.log('<b>up</b>'); await new Promise(r => setTimeout(r, 8e5))"),
    ],
)
def test_a_command_is_watched_and_stopped_on_every_backend(page, workspace, backend, source):
    visit(page, workspace)
    output, status = run(page, source, backend)
    expect(output).to_have_text("<b>up</b>")
    press(page, "Stop")
    expect(status).to_have_text("cancelled")
    workspace.exec("echo from an agent")
    expect(page.locator("#executions")).to_contain_text("echo from an agent")


def test_a_workspaces_html_and_svg_never_run(page, workspace):
    script = "<script>localStorage.ran = 1; fetch('/ran')</script>"
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9">{script}</svg>'
    files = {"a.html": script, "a.svg": svg, "a.md": f"{script}\n\n![](a.svg)"}
    for name, content in files.items():
        workspace.write(name, content)
        visit(page, workspace, f"/files/{name}")
        if name != "a.html":
            expect(page.locator("main img")).to_have_js_property("naturalWidth", 9)
        with page.expect_download() as download:
            press(page, "Download", "link")
        assert download.value.path().read_text() == content
    assert page.evaluate("localStorage.ran") is None


def test_odd_names_large_edits_and_uploads_over_a_file(page, workspace):
    folder, old = b"caf\xe9 #?%41\\\n", ("\r\n" + "€" * 99 + "\r\n") * 4000
    workspace.write(folder + b"/a b.txt", old.encode("cp1252"))
    visit(page, workspace)
    page.locator(".twist").click()
    page.locator(".tree").get_by_role("link", name="a b.txt").click()
    page.locator("#L2 a").click()
    page.locator("#L4 a").click(modifiers=["Shift"])
    assert (page.url.endswith("#L2-L4"), page.locator("tr.chosen").count()) == (True, 3)
    press(page, "Edit", "link")
    page.get_by_label("Contents").press("Control+End")  # As UTF-8, the form is over 1 MiB.
    page.keyboard.type("x\n")
    press(page, "Save")
    expect(page.get_by_text("Saved as revision 2.")).to_be_visible()
    assert workspace.read(folder + b"/a b.txt") == f"{old}x\r\n".encode("cp1252")

    page.get_by_label("Path").get_by_role("link").nth(1).click()
    page.wait_for_load_state()
    large = os.urandom(5 << 20)
    for answer, said in (("dismiss", "Uploaded 0 of 1"), ("accept", "Uploaded 1 of 1")):
        page.once("dialog", lambda dialog, answer=answer: getattr(dialog, answer)())
        upload(page, "a b.txt", large)
        expect(page.locator("#uploads")).to_contain_text(said)
    assert workspace.read(folder + b"/a b.txt") == large


def test_the_snippets_of_a_new_token_work(page, server, workspace):
    visit(page, workspace, "/connect")
    press(page, "Make a token")
    line = page.locator("#curl").inner_text()
    reply = subprocess.check_output(["bash", "-c", f"{line} -sf --noproxy '*'"])
    listing = programs.run(
        server, "python", "-c", page.locator("#python").inner_text(), token="dh_other"
    )
    settings = json.loads(page.locator("#mcp").inner_text())
    with ThreadPoolExecutor() as pool:  # Playwright has this thread's event loop.
        tools = pool.submit(asyncio.run, list_with_settings(settings)).result()
    page.reload()

    assert (listing.startswith("total"), tools) == (True, IN_ONE_WORKSPACE)
    assert json.loads(reply)["status"] == "completed"
    expect(page.locator("#secret")).to_have_count(0)
    expect(page.get_by_role("button", name="Revoke")).to_have_count(1)


def test_pages_fit_a_phone_and_the_theme_is_kept(page, workspace):
    long = "long" * 50
    name = workspace.exec(
        f"echo {long} | tee {long}; curl -s http://{long[:60]}.test/{long}", backend="shell"
    )["id"]
    workspace.post("/snapshots", name=long[:60])
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto("/")
    press(page, "Switch between light and dark")
    inside = ("", "/revisions/1", "/compare?from=0", "/revisions/1/restore")
    inside += (f"/files/{long}", f"/executions/{name}", "/console", "/timeline", "/settings")
    for route in (*(f"/workspaces/{workspace.name}{one}" for one in inside), "", "/audit"):
        page.goto(f"/teams/default{route}")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, route
        assert page.get_by_label("Sections").evaluate("tabs => tabs.scrollWidth") <= 360, route
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 22, 27)")
