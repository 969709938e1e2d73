import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.parts import need_program

# Chromium then asks no server of its makers for anything.
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
_OFFLINE += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE *localhost"]


@pytest.fixture(scope="package")
def server(make_server):
    with make_server("bubblewrap-fuse") as started:
        yield started


@pytest.fixture(scope="package")
def browser():
    program = need_program("chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*_OFFLINE, "--disable-gpu"])


@pytest.fixture(scope="package")
def cookies(browser, server):
    """Signs in once, by keyboard."""
    with watched_page(browser, server) as page:
        page.goto("/")
        expect(page.get_by_label("Username")).to_be_focused()
        page.keyboard.type("admin")
        page.keyboard.press("Tab")
        page.keyboard.type(server.admin_password + "\n")
        expect(page.get_by_role("heading", name="Workspaces", exact=True)).to_be_visible()
        return page.context.cookies()


@pytest.fixture
def page(browser, server, cookies):
    with watched_page(browser, server) as page:
        page.context.add_cookies(cookies)
        yield page


@contextmanager
def watched_page(browser, server):
    """A script's error or a breach of the page's policy fails the test."""
    context = browser.new_context(base_url=server.url)
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    yield page
    context.close()
    assert (faults, "Traceback" in server.log) == ([], False)


class _Greeter(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"hello from the origin")

    def log_message(self, *_):
        pass


@pytest.fixture
def origin():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Greeter) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{listener.server_port}"
        listener.shutdown()
