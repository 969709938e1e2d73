from contextlib import closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from isolates.shell.errors import Doubt
from isolates.shell.routing import Situation, plan
from isolates.shell.terrain import LARGE_BYTES, Terrain
from tests.isolates.shell.corpus import SCRIPTS
from workspaces.store import Author, Store

AUTHOR = Author("test", "test")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    def fill(draft):
        draft.write(b"data/big.bin", draft.staging.add([bytes(LARGE_BYTES + 1)]), parents=True)
        draft.write(b"src/a.py", draft.staging.add([b"x"]), parents=True)
        draft.symlink(b"bin/python", b"/usr/bin/python3", parents=True)

    with closing(Store.create(tmp_path_factory.mktemp("w") / "w" / "store", AUTHOR)) as made:
        made.edit(AUTHOR, fill)
        yield made


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    with closing(Store.create(tmp_path_factory.mktemp("w") / "w" / "store", AUTHOR)) as made:
        yield made


def route(store, script, cwd="/workspace", env=None, stdin_bytes=0):
    return plan(script, Situation(Terrain(store.tree()), cwd, env or {}, stdin_bytes, 1000, False))


@pytest.mark.parametrize(
    "script",
    [
        "",
        "grep -rn TODO . | head",
        "ls -l data/big.bin; mv data/big.bin b; stat -c %s b",
        "cat src/*.py /workspace/src/a.py",
        "cd src && cat ../README.md",
        "sed -n '/etc/p' src/a.py",
        "cat > run.sh <<'EOF'\n#!/usr/bin/env bash\ncurl http://localhost > /tmp/x &\nEOF",
        "LC_ALL=C sort a",
        "cat > f <<'EOF'\n" + "a line\n" * 100_000 + "EOF",
        "echo '" + "a line\n" * 100_000 + "' > f",
        "python3() { echo mine; }; python3",
    ],
    ids=lambda script: script[:30],
)
def test_these_stay_in_the_shell(store, script):
    assert route(store, script) is not None


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("npm install", "lacks `npm`"),
        ("wget http://localhost:3000", "lacks `wget`"),
        *[(f"curl {host}:3000", "server in the container") for host in ("localhost", "127.1", "0")],
        ('curl "$url"', "server in the container"),
        ("curl -LO https://a.test/v1.tar.gz", "room"),
        ("curl -v https://a.test", "details of the connection"),
        ("curl -H 'Host: b.test' https://a.test", "details of the connection"),
        ("https_proxy= curl https://a.test", "sets https_proxy"),
        ("curl -o /etc/x https://a.test", "outside /workspace"),
        ("curl -x proxy:1 https://a.test", "lacks `curl -x`"),
        ("curl 'https://a.test/{a,b}'", "no -g"),
        ("curl file:///etc/passwd", "lacks `curl file://`"),
        ("echo $(echo `node -v`)", "lacks `node`"),
        ("find . -exec python3 {} +", "lacks `python3`"),
        ("ls | xargs bash -c 'make $1'", "lacks `make`"),
        ("trap 'make clean' EXIT", "lacks `make`"),
        ("cat <<EOF\n$(uname)\nEOF", "lacks `uname`"),
        ("grep --label=x a", "lacks `grep --label`"),
        ("tail -f log", "lacks `tail -f`"),
        ("echo x > /tmp/x", "/tmp/x"),
        ("cd src; cat ../../etc/passwd", "/etc/passwd"),
        ("(cd src); cat ../x", "outside"),
        ("[ -d /opt ]", "/opt"),
        ("[[ -f /tmp/ready ]]", "/tmp/ready"),
        ("awk '{print > \"/tmp/o\"}' a", "/tmp/o"),
        ("sed 'w /tmp/o' a", "/tmp/o"),
        ("ln -s /etc/hosts l; cat l", "/etc/hosts"),
        ("cat bin/python", "leads outside"),
        ("ls -lF bin/*", "leads outside"),
        ("t=$(mktemp); echo $t", "/tmp"),
        ("ls ~", "home"),
        ("echo $HOME", "$HOME"),
        ("echo $$", "$$"),
        ("env", "environment"),
        ("command -v node", "installed"),
        ("sleep 1 &", "background"),
        ("until [ -f go ]; do sleep 1; done", "waiting"),
        ("./run.sh", "not known"),
        ('"$tool" -v', "not known"),
        ("sh -c 'echo \"a\\nb\"'", "not bash"),
        ("TZ=Asia/Tokyo date", "TZ"),
        ("wc -l data/big.bin", "too large"),
        ("cd data; wc -l < big.bin", "too large"),
        ("cat data/*", "too large"),
        ("find . | xargs cat", "too large"),
        ("tar cf x.tar data", "too large"),
        ("yes", "endless"),
        ("seq 99999999", "long"),
        ("echo 'open", "syntax"),
        ("echo " + "a " * 20_000, "length"),
        ("(" * 5000, ""),
        # Checking any of these to the end would cost the web process seconds, or gigabytes.
        ("echo 'a=99999999999" + ";a=a*a*a*a" * 14 + "' | bc", "large"),
        ("echo " + "{1..1}" * 64 + "{1..99999999999}", "braces"),
        ("eval " * 100 + "echo " + "a " * 200, "too long"),
        ("echo -" + "e" * 20_000 + "x", "too long"),
        ("eval '" + "a;" * 400_000 + "'", "too long"),
        ("bash -c ':;:;:';" * 300, "too long"),
        ("sed '" + "p;" * 400_000 + "'", "too long"),
        (("[" * 4000 + " ") * 200, "too long"),
    ],
    ids=lambda value: value[:30],
)
def test_these_go_to_the_container(store, script, reason):
    with pytest.raises(Doubt) as doubt:
        route(store, script)

    assert reason in str(doubt.value)


@pytest.mark.parametrize(
    ("plain", "doubtful"),
    [
        ('f=$(mktemp) && sort a > "$f" && mv "$f" a', 'f=$(mktemp) && sort a > "$f"'),
        ("o=b; sort $o a", "o=-z; sort $o a"),
        ('f=etc/hosts; cat "$f"', 'f=/etc/hosts; cat "$f"'),
        ("echo /var/log/x | cat", "echo /var/log/x | xargs cat"),
    ],
)
def test_a_computed_argument_is_judged_by_what_it_could_be(empty, plain, doubtful):
    route(empty, plain)
    with pytest.raises(Doubt):
        route(empty, doubtful)


@pytest.mark.parametrize(
    ("script", "given"),
    [
        ("cat ../x", {}),
        ('cat "$F"', {"env": {"F": "/etc/hosts"}}),
        ("date", {"env": {"TZ": "Asia/Tokyo"}}),
        ("cat", {"stdin_bytes": LARGE_BYTES + 1}),
        ("head -1; cat", {"stdin_bytes": 1}),
    ],
)
def test_the_request_counts_too(empty, script, given):
    route(empty, script, cwd="/workspace/src")
    with pytest.raises(Doubt):
        route(empty, script, **given)


@pytest.mark.parametrize(
    ("reads", "writes"),
    [
        ("uniq a", "uniq a b"),
        ("sed -n p a", "sed -n 'w out' a"),
        ("sed s/a/b/ a", "sed -Ei s/a/b/ a"),
        ("sort a", "sort --output=b a"),
        ("awk '$1 > 2 { print $2 }' a", "awk '$1 > 2 { print $2, $3, $4 > \"out\" }' a"),
        ("gzip -c a", "gzip a"),
        ("tar tf a", "tar xf a"),
        ("find . -name a", "find . -name a -exec rm {} +"),
        ("cat a 2>/dev/null | tee /dev/stderr", "cat a | tee b"),
    ],
)
def test_it_knows_which_scripts_write(empty, reads, writes):
    assert (route(empty, reads).writes, route(empty, writes).writes) == (False, True)


def test_a_large_file_is_followed_through_revisions(store):
    store.edit(AUTHOR, lambda draft: draft.copy(b"data/big.bin", b"logs/a", parents=True))
    with pytest.raises(Doubt):
        route(store, "cat logs/*")
    store.edit(AUTHOR, lambda draft: draft.move(b"logs", b"old"))
    route(store, "cat logs/*")
    with pytest.raises(Doubt):
        route(store, "cat old/*")
    store.edit(AUTHOR, lambda draft: draft.write(b"old/a", draft.staging.add([b"small"])))
    route(store, "cat old/*")


@given(st.sampled_from(list(SCRIPTS.values())), st.data())
def test_a_damaged_script_gets_a_verdict_and_no_crash(store, script, data):
    start = data.draw(st.integers(0, len(script)))
    end = data.draw(st.integers(start, start + 8))
    noise = data.draw(st.text("'\"`$(){}[]<>|&;\\\n #-=*é", max_size=3))
    verdict = "container"
    with suppress(Doubt):
        verdict = route(store, script[:start] + noise + script[end:])

    assert verdict == "container" or verdict.uses_files or not verdict.writes
