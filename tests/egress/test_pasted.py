import pytest

from egress import pasted


@pytest.mark.parametrize(
    "text",
    [
        "a.test\nb.test",
        "\ufeffA.Test,B.TEST.,\r\n\r\n",
        "HTTPS://a.test/ ; http://b.test?x=1#y",
        "a.test\tb.test\ra.test\u00a0",
        "# mirrors\na.test  # ours\r\n\u200bb.test",
        "- a.test\n* <https://b.test/>",
        "1. a.test\n2) `b.test`",
        '["a.test", "b.test"]',
        '// hosts\n["a.test", "b.test"] # end',
        '```json\r\n["a.test", "b.test"]\r\n```',
        "---\n- a.test\n- b.test\n...",
        "* **a.test**\n* **b.test**",
        "\u201ca.test\u201d\uff0c'b.test'",
    ],
)
def test_a_list_is_read_as_people_type_it(text):
    assert list(map(str, pasted.rules(text, "allow"))) == ["allow a.test", "allow b.test"]


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("https://GitHub.com:8443/Acme/tool/", "allow github.com:8443/Acme/tool"),
        ("a.test/v1/* // the API", "allow a.test/v1"),
        ("*.a.test", "allow *.a.test"),
        (".a.test", "allow *.a.test"),
        ("bücher.test", "allow xn--bcher-kva.test"),
        ("2a00::1", "allow [2a00::1]"),
        ("[2a00::1]:22", "allow [2a00::1]:22"),
        ("a.test", "deny a.test"),
        ("a.test:25", "deny a.test:25"),
    ],
)
def test_an_entry_keeps_its_port_and_its_path(text, rule):
    assert list(map(str, pasted.rules(text, rule.split()[0]))) == [rule]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("a.test:99999", "port"),
        ("ssh://a.test", "host:port"),
        ("https://me:hush@a.test", "user name"),
        ("10.0.0.0/8", "network"),
        ("https://a.test/?ids=1,b.test", "query"),
        ("a.test:80,443", "no dot"),
        ("a.test/*/x", "stand last"),
        ("a.test 2", "no dot"),
        ("a.test\t3.14", "would mean 3.0.0.14"),
        ("010.0.0.1", "would mean 8.0.0.1"),
        ("a.*.test", "stand first"),
        ("a.test/%2f", "slash"),
        ("a.test * b.test", "every host"),
        ("allow these hosts: a.test", "'allow'"),
    ],
)
def test_an_entry_that_could_mean_something_else_is_named(text, problem):
    with pytest.raises(ValueError, match=problem) as raised:
        pasted.rules(text, "allow")

    assert "hush" not in str(raised.value)
