"""What a person does in the browser."""

from contextlib import contextmanager

from playwright.sync_api import expect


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


def sign_in(page, password):
    """By keyboard."""
    expect(page.get_by_label("Username")).to_be_focused()
    page.keyboard.type("admin")
    page.keyboard.press("Tab")
    page.keyboard.type(password + "\n")
    expect(page.get_by_label("Sections")).to_be_visible()


def session_at(browser, server, password):
    with watched_page(browser, server) as page:
        page.goto("/")
        sign_in(page, password)
        return page.context.cookies()


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()


def tab(page, name):
    page.get_by_label("Sections").get_by_role("link", name=name).click()


def run(page, source, backend):
    tab(page, "Console")
    page.wait_for_load_state()
    page.get_by_label("Backend").select_option(backend)
    page.get_by_label("Command", exact=True).fill(source)
    page.get_by_label("Command", exact=True).press("Control+Enter")
    return page.get_by_role("log"), page.locator(".run .badge").first


def upload(page, name, data):
    with page.expect_file_chooser() as chooser:
        press(page, "Upload")
    chooser.value.set_files({"name": name, "mimeType": "text/plain", "buffer": data})


def visit(page, workspace, route=""):
    page.goto(f"/teams/default/workspaces/{workspace.name}{route}")
