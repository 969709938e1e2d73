import base64
import os
import struct
import zlib
from io import BytesIO

import nbformat
import pypdfium2
import pytest
from nbformat import v4
from PIL import Image

from tests.replies import message, refusal
from tests.toolkit.calling import PDF, PNG, ask, pages, saved, use


def images(reply):
    """Fails for any that a model's API would refuse."""
    for one in reply["media"]:
        data = base64.b64decode(one["data"])
        Image.open(BytesIO(data)).verify()
        image = Image.open(BytesIO(data))
        assert one["media_type"] == Image.MIME[image.format] in ("image/png", "image/jpeg")
        assert 32 <= min(image.size) <= max(image.size) <= 2000
        assert (len(data) <= 1_000_000, image.mode) == (True, "RGB")
        yield image


def noise(size):
    return Image.frombytes("RGB", size, os.urandom(3 * size[0] * size[1]))


def red(size=(50, 40), mode="RGB"):
    return Image.new("RGB", size, "red").convert(mode)


def turned():
    (exif := Image.Exif())[0x112] = 6
    return saved(red(), "JPEG", exif=exif)


def test_what_is_fit_is_sent_as_it_is(workspace):
    for name, data, kind in (("a.jpg", PNG, "image/png"), ("b", PDF, "application/pdf")):
        workspace.write(name, data)
        expected = {"media_type": kind, "data": base64.b64encode(data).decode()}
        assert use(workspace, "read", path=name)["media"] == [expected]


_BLUE = Image.new("RGB", (50, 40), "blue")
ODD = {
    "photo": (lambda: saved(red((4000, 3000)), "JPEG"), (2000, 1500)),
    "turned": (turned, (40, 50)),
    "CMYK": (lambda: saved(red(mode="CMYK"), "JPEG"), (50, 40)),
    "animated": (lambda: saved(red(), "GIF", save_all=True, append_images=[_BLUE]), (50, 40)),
    "icon": (lambda: saved(red((16, 16), "RGBA"), "ICO"), (64, 64)),
    "progressive": (lambda: saved(red((2400, 60)), "JPEG", progressive=True), (2000, 50)),
    "no end": (lambda: PNG[:-12], (40, 40)),
    **{k: (lambda k=k: saved(red(), k), (50, 40)) for k in ("BMP", "WEBP", "AVIF")},
    "TIFF": (lambda: saved(red(), "TIFF", compression="tiff_lzw"), (50, 40)),
}


@pytest.mark.parametrize("name", ODD)
def test_any_other_image_is_made_fit(workspace, name):
    make, size = ODD[name]
    workspace.write("picture", make())
    (image,) = images(use(workspace, "read", path="picture"))

    assert image.size == size
    assert image.getpixel((9, 9)) == pytest.approx((255, 0, 0), abs=4)


def test_noise_depth_and_transparency_stay_visible(workspace):
    (deep := Image.new("I;16", (40, 40), 1000)).putpixel((0, 0), 4000)
    (clear := Image.new("RGBA", (40, 40))).putpixel((0, 0), (0, 0, 0, 255))
    for original in (noise((1500, 1000)), deep, clear):
        workspace.write("picture", saved(original, "PNG"))
        (image,) = images(use(workspace, "read", path="picture"))
        assert len({*image.crop((0, 0, 9, 9)).tobytes()}) > 1


def test_missing_values_and_a_flat_deep_image_do_not_turn_all_black(workspace):
    (measured := Image.new("F", (40, 40), 5)).putpixel((0, 0), float("nan"))
    measured.putpixel((1, 0), 1)
    for data in (saved(measured, "TIFF"), saved(Image.new("I;16", (40, 40), 65535), "PNG")):
        workspace.write("picture", data)
        reply = use(workspace, "read", path="picture")
        assert [image.getpixel((9, 9)) for image in images(reply)] == [(255, 255, 255)]
        assert "is white" in reply["text"]


def test_a_long_screenshot_comes_in_readable_parts(workspace):
    (tall := Image.new("RGB", (1280, 12_000))).paste("red", (0, 11_000, 1280, 12_000))
    workspace.write("page.png", saved(tall, "PNG"))
    parts = [one for reply in pages(workspace, "read", path="page.png") for one in images(reply)]

    assert [one.size for one in parts] == [(1280, 2000)] * 6
    assert [one.getpixel((0, 1999))[0] for one in parts] == [0] * 5 + [255]


def test_a_pdf_comes_a_few_pages_at_a_time(workspace):
    sheets = [red((width, 40)) for width in range(100, 225)]
    workspace.write("book.pdf", saved(sheets[0], "PDF", save_all=True, append_images=sheets[1:]))
    workspace.write("scan.pdf", saved(noise((1800, 1800)), "PDF", quality=100))
    parts = [
        pypdfium2.PdfDocument(base64.b64decode(reply["media"][0]["data"]))
        for reply in pages(workspace, "read", path="book.pdf")
    ]

    assert [len(part) for part in parts] == [20] * 6 + [5]
    assert [page.get_width() for part in parts for page in part] == list(range(100, 225))
    assert "only 125 pages" in message(ask(workspace, "read", path="book.pdf", offset=126))
    assert len(list(images(use(workspace, "read", path="scan.pdf")))) == 1


def _huge():
    header = b"IHDR" + struct.pack("!II", 20_000, 20_000) + PNG[24:29]
    return PNG[:12] + header + struct.pack("!I", zlib.crc32(header)) + PNG[33:]


_LOCK = b"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O (%s) /U (%s) >> /Root" % (
    (b"x" * 32,) * 2
)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (PNG[:60], "damaged or cut short"),
        (b"%PDF-1.4\n%%EOF\n", "damaged or cut short"),
        (PDF.replace(b"/Root", _LOCK), "needs a password"),
        (_huge(), "over 150000000 pixels"),
    ],
    ids=range(4),
)
def test_what_cannot_be_made_fit_is_refused_with_the_cause(workspace, data, cause):
    workspace.write("f", data)
    reply = ask(workspace, "read", path="f")

    assert (refusal(reply), cause in message(reply)) == ((400, "EINVAL"), True)


def notebook(*plots):
    shown = [
        {"image/png": base64.b64encode(one).decode(), "text/plain": "<Figure>"} for one in plots
    ]
    outputs = [v4.new_output("display_data", one) for one in shown]
    bar = v4.new_output("stream", name="stderr", text="".join(f"\r{n}" for n in range(5000)))
    error = v4.new_output("error", ename="E", evalue="", traceback=['\x1b[31mprint("é")\x1b[0m'])
    cells = [
        v4.new_markdown_cell("# Sales", metadata={"source": "x"}),
        v4.new_code_cell("plot()", execution_count=1, outputs=[bar, *outputs]),
        v4.new_code_cell('if x:\n    print("é")', outputs=[error]),
    ]
    return v4.new_notebook(cells=cells, metadata={"title": "Old"})


def test_a_notebook_reads_as_cells_with_its_plots(workspace):
    plot = saved(noise((200, 200)), "PNG")
    workspace.write("n.ipynb", nbformat.writes(notebook(plot, PNG[:60])).encode())
    reply = use(workspace, "read", path="n.ipynb")

    assert [line.partition("\t")[2] for line in reply["text"].split("\n")[1:]] == [
        *("[Cell 1, markdown]", "# Sales", "[Cell 2, code, In [1]]", "plot()", "[stderr]", "4999"),
        *(
            "[output]",
            "[Image 1]",
            "[output]",
            "[An image is left out: it is damaged or cut short.]",
        ),
        *("[Cell 3, code]", "if x:", '    print("é")', "[error]", 'print("é")'),
    ]
    assert [one.size for one in images(reply)] == [(200, 200)]
    assert '"cells": [' in use(workspace, "read", path="n.ipynb", raw=True)["text"]
    assert base64.b64encode(plot).decode()[:99] not in use(workspace, "diff")["text"]


def test_no_plot_is_lost_between_pages_and_a_broken_notebook_is_text(workspace):
    workspace.write("n.ipynb", nbformat.writes(notebook(*[PNG] * 11)).encode())
    workspace.write("broken.ipynb", b'<<<<<<< HEAD\n{"cells": [')

    assert [len(one["media"]) for one in pages(workspace, "read", path="n.ipynb")] == [8, 3]
    assert use(workspace, "read", path="broken.ipynb")["text"].startswith("     1\t<<<<<<<")


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_an_edit_changes_the_cell_that_read_shows_and_no_other_byte(workspace, end):
    def edit(old, new, **more):
        return ask(workspace, "edit", path="n.ipynb", old_text=old, new_text=new, **more)

    book = notebook(PNG)
    workspace.write("n.ipynb", nbformat.writes(book).replace("\n", end).encode())
    book.cells[2].source, book.metadata.title = 'if x:\n    print("a")\n    print("b")', "New"

    assert "@@ -8,6 +8,7 @@" in edit('print("é")', 'print("a")\n    print("b")').json()["text"]
    assert "set raw" in message(edit('"Old"', '"New"'))
    assert edit('"Old"', '"New"', raw=True).status_code == 200
    assert "one cell's source" in message(edit("# Sales\n[Cell 2", ""))
    assert workspace.read("n.ipynb") == nbformat.writes(book).replace("\n", end).encode()
