import pytest
from playwright.sync_api import expect

from tests.texts import SETTINGS
from tests.webui.browser.browsing import press, visit

pytestmark = [pytest.mark.browser, pytest.mark.container]


def test_a_browser_saves_one_byte_of_a_file_that_is_read_wrongly(page, workspace):
    data = SETTINGS.encode("gbk") + bytes(range(0x80, 0xB0))  # It has controls, in Latin-1.
    workspace.write("a.ini", data)
    visit(page, workspace, "/files/a.ini")
    page.get_by_label("Encoding").select_option("ISO-8859-1")
    press(page, "Reopen")
    press(page, "Edit", "link")
    expect(page.get_by_text("Saved as ISO-8859-1, LF")).to_be_visible()
    contents = page.get_by_label("Contents")
    contents.fill(contents.input_value().replace("80", "81"))
    press(page, "Save")
    expect(page.get_by_text("Saved as revision 2.")).to_be_visible()

    assert workspace.read("a.ini") == data.replace(b"80", b"81")
