import pytest

from tests.texts import JAPANESE, SETTINGS
from tests.webui.world import Page

GBK = SETTINGS.encode("gbk")


@pytest.mark.parametrize(("name", "text"), [("GBK", SETTINGS), ("Shift_JIS", JAPANESE)])
def test_every_page_shows_the_text_and_names_its_encoding(world, editor, name, text):
    world.write("README.md", text.encode(name))
    row = text.splitlines()[-1]
    ends = "files", "files/README.md", "files/README.md?view=source", "files/README.md?view=end"

    for page in (*ends, "edit/README.md?base=1", f"search?q={row}", "revisions/1"):
        shown = Page(editor.get(f"{world.url}/{page}")).text
        assert row in shown, page
        assert f"{name} (guessed)" in shown or f"{name}, which is a guess" in shown, page


@pytest.mark.parametrize("encoding", ["", "UTF-8", "Windows-1252", "Shift_JIS", "EUC-KR"])
def test_the_editor_changes_one_byte_however_the_file_is_read(world, editor, encoding):
    world.write("a", GBK)
    url = f"{world.url}/edit/a?base=1&encoding={encoding}"
    opened = editor.get(url).context["form"].initial["text"]
    editor.post(url, {"text": opened.replace("80", "81").replace("\n", "\r\n")})

    assert world.read("a") == GBK.replace(b"80", b"81")


def test_converting_to_utf8_keeps_the_text(world, editor):
    world.write("a", JAPANESE.encode("sjis"))
    opened = editor.get(url := f"{world.url}/edit/a?base=1")
    editor.post(url, {"text": opened.context["form"].initial["text"], "utf8": "on"})

    assert "utf8" in Page(opened).values("input", "name")
    assert world.read("a") == JAPANESE.encode()


def test_a_chosen_encoding_is_used_and_carried_from_page_to_page(world, editor):
    world.write("a", "mode ; 模式\n".encode("gbk"))  # It is valid UTF-8 too.
    found = Page(editor.get(f"{world.url}/search", {"q": "模式", "encoding": "gbk"}))
    shown = Page(editor.get(file := f"{world.url}/files/a?encoding=GBK"))
    (edit,) = (link for link in shown.values("a", "href") if "/edit/" in link)
    saved = editor.post(edit, {"text": "端口 20°"})

    assert file in found.values("a", "href")
    assert "mode ; 模式" in shown.text
    assert (saved["Location"], world.read("a")) == (file, "端口 20°".encode("gbk"))
    assert "模式" in Page(editor.get(f"{world.url}/revisions/1?encoding=GBK")).text
    assert editor.get(f"{world.url}/files/a?encoding=<b>").status_code == 400
