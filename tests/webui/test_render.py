import pytest
from hypothesis import given
from hypothesis import strategies as st

from primitives.output import Record
from tests.webui.world import Page
from webui.render import markdown, renderer, terminal
from webui.render.terminal import Terminal


def shown(*pieces, stream=1):
    screen = Terminal()
    steps = [screen.step([Record(0, stream, piece)]) for piece in pieces]
    steps.append(screen.step([], is_last=True))
    return "".join(step.settled for step in steps) + steps[-1].open


@pytest.mark.parametrize(
    ("printed", "html"),
    [
        (
            b"\x1b[1;31m<b>\x1b[22mx\x1b[0m&\n",
            '<span class="bold fg1">&lt;b&gt;</span><span class="fg1">x</span>&amp;\n',
        ),
        (
            b"\x1b[38;5;46ma\x1b[38;2;0;90;250;44mb",
            '<span class="fg2">a</span><span class="fg4 bg4">b</span>',
        ),
        (b"10%\r50%\r\x1b[Kdone\r\nnext", "done\nnext"),
        (b"\x1b]8;;javascript:x\x07link\x1b]8;;\x1b\\\x1b(B\x1b[2J\x1b[?25l", "link"),
        (b"\x1b[8mnot hidden \xff\x00ab\x08c", "not hidden \ufffd&lt;NUL&gt;ac"),
        (b"a\xe2", "a\ufffd"),
    ],
)
def test_output_keeps_its_colours_and_nothing_else(printed, html):
    assert shown(printed) == html


def test_a_progress_bar_on_stderr_leaves_the_line_of_stdout():
    printed = [(1, b"result: 42"), (2, b"\r10%"), (2, b"\r\x1b[K99%")]
    step = Terminal().step([Record(0, *one) for one in printed], is_last=True)

    assert step.settled + step.open == 'result: 42\n<span class="stderr">99%</span>'


_PIECES = [
    b"\x1b",
    b"[",
    b"31",
    b"m",
    b"]",
    b"\a",
    b"\r",
    b"\n",
    b"<i>",
    "é".encode(),
    b"\b",
    b"\\",
]


@given(st.lists(st.sampled_from(_PIECES)).map(b"".join))
def test_it_makes_no_difference_where_output_is_cut(printed):
    whole, bit_by_bit = Page(shown(printed)), Page(shown(*(bytes([one]) for one in printed)))

    assert whole.text == bit_by_bit.text
    assert {tag for tag, _ in whole.elements} <= {"span"}


def test_of_long_output_the_start_and_the_end_are_shown():
    text = Page(shown(b"first\n" + b"x\n" * (4 << 20) + b"last", stream=2)).text

    assert (text[:5], text[-4:], "7.8\xa0MiB left out" in text) == ("first", "last", True)
    assert len(text) < 2 * terminal.KEPT_BYTES + 100


@pytest.mark.parametrize(
    ("written", "targets"),
    [
        ("[a](../b%20c.md#Top) ![i](./i.png)", ["/w/files/b%20c.md?r#md-top", "/w/raw/d/i.png?r"]),
        ("![i](../../../../logout) [a](/workspace/x)", ["/w/files/x?r", "/w/raw/logout?r"]),
        ("![i](https://a.test/beacon)", ["https://a.test/beacon"]),
        ("[a](javascript:alert(1)) [b](JaVa&#x53;cript:x) [c](//a.test) <vbscript:x>", []),
        ("![i](data:image/png;base64,AAAA) ![j](//a.test/i)", []),
        ('<img src=x onerror=y><script src="/a"></script><a href="/b">', []),
        ('```"><img src=x>\n<img src=y>\n```', []),
    ],
)
def test_markdown_reaches_only_the_workspace_and_web_links(written, targets):
    page = Page(markdown.render(written, "/w", "d", "?r"))

    assert page.values("a", "href") + page.values("img", "src") == targets
    assert {tag for tag, _ in page.elements} <= {"p", "a", "img", "pre", "code"}
    assert not [source for source in page.values("img", "src") if source[:7] != "/w/raw/"]


def test_text_that_a_lexer_cannot_finish_is_shown_plain():
    endless = "var x = 1 < 2; " + "/* " * 90_000  # Its patterns take time quadratic in this.

    assert renderer.highlighted([endless], "a.js") == [endless.replace("<", "&lt;")]
    assert renderer.highlighted(["import x"], "a.py") == ['<span class="k">import</span> x']
