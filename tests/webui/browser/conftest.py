import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.parts import need_program
from tests.webui.browser.browsing import session_at, watched_page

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
    return session_at(browser, server, server.admin_password)


@pytest.fixture
def page(browser, server, cookies):
    with watched_page(browser, server) as page:
        page.context.add_cookies(cookies)
        yield page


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
