"""What the shell cannot do ends the execution, however the script tries to hide it."""

import bashkit
import pytest

from isolates.shell import programs
from isolates.shell.commands import COMMANDS


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("python3 -c 'print(1)' | cat", "`python3`"),
        ("/usr/bin/node a.js 2>/dev/null || true", "`node`"),
        ("echo a | xargs wget; true", "`wget`"),
        ("if ls -i >/dev/null 2>&1; then :; fi", "`ls -i`"),
        ("flag=--zero; x=$(head $flag /dev/null)", "`head --zero`"),
        ("find . -inum 1 | wc -l", "`find -inum`"),
        ("cat /etc/hostname || true", "/etc/hostname"),
        ("echo /*", "/workspace"),
        ("awk 'BEGIN { for (n = 0; n < 1e6; n++) a[n] = n }' 2>/dev/null | cat", "memory limit"),
        ("exec > log; cat /dev/null | wc", "`exec`"),
        ("while read -r l <&3; do :; done 3< /dev/null", "descriptors"),
        ("awk '{ FS = \",\"; print $1 }' /dev/null", "FS"),
        ("log() { echo >> l; }; { log; echo; } >> ./l", "inside a block"),
        ("f() { trap 'echo' EXIT; }; f | cat", "traps"),
        ("awk '/[^\\x00-\\x7F]/' /dev/null", "escape"),
        ("awk 'ARGIND == 1' /dev/null", "ARGIND"),
        ("umask 077", "`umask`"),
        ("f() { f; }; f; true", "depth"),
        ("{ head -c 11M /dev/zero; } > f; true", "10 MiB"),
        ("x=$(head -c 12M /dev/zero | tr '\\0' a); true", "limit"),
        ('h=ff; x=$(printf %b "\\\\x$h"); echo $x > f', "not UTF-8"),
        ("echo {1..300}{1..300}", "braces"),
        ("printf '#!/usr/bin/python3\\n1' > s; chmod +x s; ./s; true", "python3"),
        ("echo 'umask 1' > s; . ./s; true", "`umask`"),
        ("c='echo a <> f'; eval \"$c\"; true", "<>"),
        ("TZ=Asia/Tokyo date | cat", "Asia/Tokyo"),
        ("echo é | LC_ALL=C wc -m", "locale"),
        ("mkdir -p a/b; ln -s a/b l; cd l; echo > ../f", "follow .."),
        ("mkdir -p a/b; ln -s a/b l; cd l; eval 'echo > ../f'", "follow .."),
        ("n=010; echo $((n+1))", "octal"),
        ("n=(08); for ((i = 0; i < n[0]; i++)); do :; done", "octal"),
        ("n=010; s=0123456789abc; echo ${s:n:1}", "octal"),
        ("n=010; m=n; echo $((m))", "names in the variables"),
        ("echo é | sed 's/x*/-/g'", "empty match"),
        ("printf %.1f 99.95", "round 99.95"),
        ('f=%.1f; echo 99.95 | xargs printf "$f"', "round 99.95"),
        ("seq -f %.1f 99.95 100", "round 99.95"),
        ("r='a&b'; s=xyz; echo ${s/y/$r}", "from a variable"),
        ("s=xyz; echo ${s/y/$(echo '&')}", "from a variable"),
        ('set -u; a=(1); echo "${a[3]}"', "item of a"),
        ("bash -c 'set -u; echo $x'", "unset $x"),
        ("[[ abcd =~ a|ab|abc ]]; echo $BASH_REMATCH", "longer match"),
        ("r='a|ab'; [[ abcd =~ $r ]]; echo $BASH_REMATCH", "longer match"),
        ("echo 'a(' | awk -v p='a(' '$0 ~ p' 2>/dev/null", "computed pattern"),
        ("echo a | awk '{ print FILENAME }'", "FILENAME"),
        ("echo a | awk '{ print | \"sort\" } END { print 1 }'", "pipe is open"),
        ("echo ARGIND > p; awk -f p /dev/null", "ARGIND"),
        ("x='a\\nb' sh -c 'echo \"$x\"'", "`echo` of sh"),
        ("printf '#!/bin/sh\\necho {a,b}' > s; chmod +x s; ./s", "not bash"),
        ("echo a > f; ln -s f l; { echo b; cat l; } >> f", "inside a block"),
        ('echo "$(echo a > f) $(( $(wc -l < f) + 1 ))"', "nested expansions"),
        ("i=0; a=(x y); echo $i ${a[$((i++))]}", "nested expansions"),
        ("echo 9007199254740993 | jq .", "2^53"),
        ("touch -d 2300-01-01 f", "cannot be stored"),
        ("mkdir a b; touch f a/f; cp f a/f b", "one name"),
        ("cat <<'E' # it's\nx\nE", "comment"),
    ],
)
def test_it_says_what_it_lacks(workspace, script, named):
    result = workspace.exec(f"{script}\necho went on", backend="shell")
    said = result["error"]["message"]

    assert (result["status"], result["error"]["code"]) == ("failed", "ENOTSUP")
    assert (named in said, "container" in said, said in result["stderr"]) == (True, True, True)
    assert "went on" not in result["stdout"]


def test_truncating_many_files_past_the_limit_writes_none(workspace):
    result = workspace.exec("truncate -s 4G a b c d e f", backend="shell")

    assert (result["error"]["code"], result["committed"], workspace.paths()) == ("E2BIG", False, [])


def test_an_unknown_command_is_127_with_a_hint(workspace):
    result = workspace.exec("nosuchprogram", backend="shell")

    assert (result["exit_code"], "container" in result["stderr"]) == (127, True)


def test_none_of_bashkits_own_commands_is_overlooked():
    listed = bashkit.Bash().execute_sync("ls /usr/bin; compgen -b").stdout.split()

    assert len(listed) > 150
    assert set(listed) - programs.BUILTINS - programs.UNTRUSTED - COMMANDS.keys() == set()
