"""Previews, terminals and rich results, in Chromium."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.client.wire import Wire
from tests.harness.live import serve
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.parts import ROOT, need
from tests.toolkit.calling import use
from tests.webui.browser.browsing import press, tab, visit

pytestmark = [pytest.mark.browser, pytest.mark.container]

VITE = ROOT / ".tools" / "vite"
MAIN = """document.querySelector("h1").textContent = "First words";
import.meta.hot.accept();
"""


@pytest.fixture
def workspace(server):
    made = server.container_workspace()
    yield made
    made.delete()


def test_vite_reloads_after_an_edit_and_after_its_undo(page, workspace):
    need(None if (VITE / "installed").exists() else "Vite is not installed: run scripts/setup test")
    checked(workspace.upload(subprocess.check_output(["tar", "-cC", VITE, "node_modules"])))
    workspace.write("index.html", '<h1></h1><script type="module" src="/main.js"></script>')
    workspace.write("main.js", MAIN)
    name = use(workspace, "exec", command="npx vite 2>&1 | tee vite.log", background=True)["data"][
        "id"
    ]
    assert use(workspace, "wait", execution=name, port=5173, timeout_ms=120_000)["data"]["found"]
    app = page.context.new_page()
    with app.expect_console_message(lambda line: line.text == "[vite] connected."):
        app.goto(use(workspace, "preview", port=5173)["data"]["url"])
    expect(app.locator("h1")).to_have_text("First words")
    app.evaluate("window.isNotReloaded = true")

    edit = use(
        workspace, "edit", path="main.js", edits=[{"old_text": "First", "new_text": "Other"}]
    )
    expect(app.locator("h1")).to_have_text("Other words")
    eventually(lambda: b"hmr update" in (workspace.read("vite.log") or b""))
    use(workspace, "undo", revision=edit["revision"])
    expect(app.locator("h1")).to_have_text("First words")
    assert app.evaluate("window.isNotReloaded")

    page.bring_to_front()
    page.goto("/teams/default")
    page.get_by_role("row", name=workspace.name).get_by_role("link", name="1 running").click()
    expect(page.get_by_label("Ports")).to_contain_text("5173")
    expect(page.get_by_label("Previews")).to_contain_text("Port 5173")
    page.get_by_label("Executions").get_by_role("link", name="Log", exact=True).click()
    expect(page.get_by_role("log")).to_contain_text("hmr update /main.js")
    press(page, "Stop")
    expect(page.locator(".run .badge").first).to_have_text("cancelled")
    tab(page, "Running")
    expect(page.get_by_label("Ports")).to_contain_text("Nothing listens")
    app.reload()
    expect(app.locator("body")).to_contain_text("Nothing listens on port 5173")


def test_an_editor_lasts_through_a_resize_and_a_dropped_connection(page, server, workspace):
    screen = page.locator("#screen")

    def rows():
        return screen.locator(".xterm-rows > div").count()

    with Wire(server.port) as wire:
        page.goto(f"{wire.url}/teams/default/workspaces/{workspace.name}/terminal")
        press(page, "New terminal")
        expect(screen).to_contain_text(":/workspace#")
        page.keyboard.type("printf '\\e[38;2;1;2;3mtinted\\e[0m\\n'\n")
        expect(screen.get_by_text("tinted", exact=True)).to_have_css("color", "rgb(1, 2, 3)")
        page.keyboard.type("nano note.txt\n")
        expect(screen).to_contain_text("GNU nano")
        page.keyboard.type("before, ")
        before = rows()
        page.set_viewport_size({"width": 900, "height": 500})
        eventually(lambda: rows() < before)
        expect(screen.locator(".xterm-rows > div").last).to_contain_text("Exit")
        expect(screen).to_contain_text("before,")
        with page.expect_websocket():
            wire.drop()
        page.keyboard.type("after")
        expect(screen).to_contain_text("before, after")
        page.reload()
        expect(screen).to_contain_text("before, after")
        expect(screen).to_have_attribute("data-live", "")
        page.keyboard.press("Control+s")
        page.keyboard.press("Control+x")
        eventually(lambda: workspace.read("note.txt") == b"before, after\n")
        page.keyboard.type("exit\n")
        expect(page.get_by_role("status")).to_contain_text("ended, with exit code 0")
    visit(page, workspace, "/timeline/note.txt")
    expect(page.get_by_role("main")).to_contain_text("user:admin")

    (event,) = workspace.events(action="exec.start")
    page.goto(f"/teams/default/audit/{event['seq']}")
    press(page, "Replay", "link")
    page.get_by_label("Speed").select_option("8")
    expect(page.get_by_role("button", name="Play")).to_be_visible()
    expect(screen).to_contain_text(re.compile("nano note.txt.*exit", re.S))
    press(page, "Execution", "link")
    expect(page.get_by_role("main")).to_contain_text("before, after")
    press(page, "Undo")
    assert workspace.read("note.txt") is None


REACH = """async ([ours, socket, sibling]) => {
  const attempt = (work) => work().then(() => "reached", () => "refused");
  const opened = (url) => new Promise((resolve, reject) => {
    Object.assign(new WebSocket(url), { onopen: resolve, onerror: reject });
  });
  const framed = (url) => new Promise((resolve) => {
    const frame = Object.assign(document.createElement("iframe"), { src: url });
    frame.onload = () => resolve(frame);
    document.body.append(frame);
  });
  await fetch(`${ours}/delete`, { method: "POST", mode: "no-cors", credentials: "include",
    body: new URLSearchParams({ confirm: ours.split("/").pop() }) });
  return [
    document.cookie,
    localStorage.getItem("kept"),
    await attempt(() => fetch(ours, { credentials: "include" })),
    await attempt(() => opened(socket)),
    await attempt(async () => (await framed(ours)).contentWindow.document.title),
    await attempt(async () => (await framed(sibling)).contentWindow.localStorage),
  ];
}"""


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_preview_reaches_neither_the_session_nor_another_preview(page, server, workspace, host):
    page.context.add_cookies([one | {"domain": host} for one in page.context.cookies()])
    workspace.write("index.html", "<p>An agent's page")
    name = serve(workspace, "python3 -m http.server 8000", 8000)
    first, second = (checked(workspace.post("/previews", port=8000))["url"] for _ in "12")
    ours = f"http://{host}:{server.port}/teams/default/workspaces/{workspace.name}"
    socket = f"{ours}/executions/{name}/attach".replace("http", "ws", 1)
    page.goto(f"{ours}/running")
    opens = "(url) => new Promise((done) => (new WebSocket(url).onopen = () => done(true)))"
    assert page.evaluate(opens, socket)
    app = page.context.new_page()
    app.goto(first)
    app.evaluate("localStorage.setItem('kept', '1'); document.cookie = 'own=1'")
    app.evaluate("document.cookie = 'wide=1; Domain=localhost'")
    app.goto(second)

    assert app.evaluate(REACH, [ours, socket, first]) == ["", None, *["refused"] * 4]
    assert {one["name"] for one in page.context.cookies(ours)} == {"sessionid", "csrftoken"}
    assert workspace.get().status_code == 200


def test_a_cells_page_has_its_table_and_its_plot_but_none_of_its_html(page, workspace):
    source = """import pandas; from IPython.display import HTML
display(frame := pandas.DataFrame({"total": [10, 32]}))
display(HTML("<table><tr><td><img src=x onerror=alert(1)>plain</td></tr></table>"))
frame.plot();"""
    visit(page, workspace, f"/executions/{workspace.exec(source, kernel='python')['id']}")

    expect(page.get_by_role("cell")).to_have_text(["10", "32", "plain"])
    expect(page.locator(".result img")).to_have_count(1)
    eventually(lambda: page.locator(".result img").evaluate("(image) => image.naturalWidth") > 300)
