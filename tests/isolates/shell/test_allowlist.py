"""What `auto` tries in the shell. test_against_container.py shows that its answers are right."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from isolates.shell import allowlist
from isolates.shell.errors import Unsupported
from tests.isolates.shell.corpus import SCRIPTS
from tests.properties import mostly_refused, unless_refused


@pytest.mark.parametrize(
    ("script", "changes_files"),
    [
        ("", False),
        ("ls -a src && cat -n 'my notes.md' | head -20", False),
        ("cd src; grep -n 'def .*(' *.py 2>/dev/null", False),
        ("grep -rn TODO . | sort; find . -name '*.py' -type f | wc -l", False),
        ("sed -n '10,20p' /workspace/a.py", False),
        ("sed -i 's/a - b/a + b/' sums.py", True),
        ("mkdir -p a/b && cp -r src a/b; rm -rf build", True),
        ("cat > run.sh <<'EOF'\n" + "curl $(cat url) &\n" * 50_000 + "EOF", True),
    ],
    ids=lambda value: str(value)[:30],
)
def test_plain_file_work_is_listed(script, changes_files):
    assert allowlist.check(script) == changes_files


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        *[(f"{name} a", f"`{name}`") for name in "git curl awk jq sleep du assets ./cat".split()],
        *[(f"echo {word}", "`") for word in ("$x", '"$(id)"', "`id`", "~", "{a,b}", "$'a'")],
        ("LC_ALL=C sort f", "LC_ALL"),
        ("f() { :; }", "functions"),
        ("cat f &", "&"),
        ("cat <<EOF\na\nEOF", "a"),
        ("echo a >&2", "redirection"),
        ("echo a 1234> f", "descriptor"),
        ("echo a > /tmp/f", "redirection"),
        ("cd ..", "cd"),
        ("cat /dev/urandom", "urandom"),
        ("ls -l", "ls -l"),
        ("find . | head", "order"),
        ("grep -r a .", "order"),
        ("grep -rh a . | sort -un", "order"),
        ("grep -E '(a*)*b' f", "grep"),
        ("sed 'w out' f", "sed"),
        ("printf %d 010", "printf"),
        ("cat *.txt > all.txt", "may match the output"),
        ("cat f | tee g | head -1", "in this place"),
        ("echo 'open", "syntax"),
        ("echo " + "a " * 20_000, "length"),
        ("(" * 5000, "nested|length"),
        ("sed '" + "p;" * 400_000 + "'", "long"),
    ],
    ids=lambda value: value[:30],
)
def test_all_else_is_not(script, reason):
    with pytest.raises(Unsupported, match=reason):
        allowlist.check(script)


@mostly_refused
@given(
    st.sampled_from([*SCRIPTS.values()]),
    st.integers(0, 80),
    st.integers(0, 80),
    st.text(max_size=3),
)
def test_a_damaged_script_is_refused_or_cannot_hide_an_unlisted_command(
    script, start, end, filling
):
    damaged = script[:start] + filling + script[end:]
    with unless_refused(Unsupported):
        allowlist.check(damaged)

    with pytest.raises(Unsupported, match="`curl`"):
        allowlist.check(f"curl a\n{damaged}")
