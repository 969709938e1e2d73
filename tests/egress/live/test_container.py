"""Real programs in the container, with their own defaults."""

import json

import pytest

from tests.egress.live import packages
from tests.egress.live.internet import PUBLIC
from tests.egress.policies import allow, assign, egress_events, make_policy, mark
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.parts import need_program

pytestmark = pytest.mark.container

_APT = """rm -f /etc/apt/sources.list.d/*
echo 'deb [trusted=yes] SCHEME://deb.debian.org/ ./' > /etc/apt/sources.list
apt-get update --error-on=any >&2; apt-get install -y --reinstall greet >&2; greet"""
TOOLS = {
    "npm": ("npm", "npm install --cache ./c --no-audit greet >&2; node -e 'require(\"greet\")'"),
    "pip": ("pypi", "pip install --no-cache-dir --target . greet >&2; python3 -m greet"),
    "apt": ("debian", _APT.replace("SCHEME", "http")),
    "apt over TLS": ("debian", _APT.replace("SCHEME", "https")),
    "git": ("github", "git clone https://github.com/team/greet.git; cat greet/greeting"),
}


@pytest.fixture(scope="module")
def _published(internet):
    need_program("dpkg-deb")
    packages.publish(internet.folder)


@pytest.mark.usefixtures("_published")
@pytest.mark.parametrize("tool", TOOLS)
def test_a_package_installs_when_it_is_allowed_and_only_then(server, workspace, tool):
    ready_made, script = TOOLS[tool]
    terminating = make_policy(server, allow("*", methods=["GET", "POST"]))
    results = {}
    for policy in ("none", ready_made, terminating):
        assign(workspace, policy)
        results[policy] = workspace.exec(
            f'set -e; cd "$(mktemp -d)"\n{script}', backend="container"
        )
    denied = results.pop("none")

    for result in results.values():
        assert result["stdout"] == f"from {tool[:3]}\n", result["stderr"]
    assert (denied["status"], "403" in denied["stderr"]) == ("failed", True)
    assert "The egress policy 'none' denies" in denied["denied"][0]["message"]
    assert len(egress_events(workspace, execution=denied["id"])) < 20  # It did not keep trying.


def test_node_and_python_find_the_gateway_by_themselves(server, workspace):
    script = """
        for url in http://a.example.test https://a.example.test https://b.example.test; do
          node -e "fetch('$url').then((reply) => console.log(reply.status))"
          python3 -c "import urllib.request as r; print(r.urlopen('$url').status)"
        done"""
    assign(workspace, make_policy(server, allow("a.example.test"), allow("*", methods=["GET"])))
    result = workspace.exec(script, backend="container")

    assert (result["stdout"], result["stderr"]) == ("200\n" * 6, "")


def test_socks_carries_what_the_policy_allows(server, workspace):
    assign(workspace, make_policy(server, allow("a.example.test")))
    curl = "curl -s -x socks5h://u:p@127.0.0.1:61080"
    script = f"for u in http://a https://a https://b; do {curl} $u.example.test/status/200; done"
    result = workspace.exec(script, backend="container")

    assert (result["stdout"], result["exit_code"]) == ("status 200\n" * 2, 97)
    assert [one["host"] for one in result["denied"]] == ["b.example.test"]


def test_its_own_loopback_stays_direct(workspace):
    assign(workspace, "none")
    script = """python3 -m http.server 8123 2>/dev/null >&2 & trap 'kill $!; wait' EXIT
        until curl -so /dev/null localhost:8123; do sleep 0.02; done
        for host in localhost 127.0.0.1 0.0.0.0; do
          curl -so /dev/null -w '%{http_code} ' $host:8123
        done"""
    result = workspace.exec(script, backend="container")

    assert (result["stdout"], egress_events(workspace, execution=result["id"])) == ("200 " * 3, [])


def test_a_raw_socket_and_a_look_up_reach_nothing(internet, workspace):
    assign(workspace, "all")
    own = mark()
    script = f"""
        curl -sS --noproxy '*' http://{PUBLIC}/{own}; echo $?
        echo x > /dev/udp/{PUBLIC}/53; echo $?
        getent hosts {own}.example.test; echo $?"""

    assert workspace.exec(script, backend="container")["stdout"].split() == ["7", "1", "2"]
    assert internet.requests_with(own) + internet.lookups_of(own) == []


def test_an_event_names_its_execution_only_where_that_is_certain(server):
    workspace = server.container_workspace(egress={"default": "all"})
    job = "until [ -e /tmp/go ]; do curl -s a.example.test/job; done >/dev/null &"
    first = workspace.exec(job)
    eventually(lambda: egress_events(workspace))
    second = workspace.exec("curl -s a.example.test/second; curl -s 10.9.9.9; touch /tmp/go")
    eventually(lambda: not checked(workspace.get("/processes"))["results"])
    third = workspace.exec("curl -s a.example.test/third")
    named = {}
    for event in egress_events(workspace):
        named.setdefault(event["detail"]["path"], set()).add((event["execution"], event["actor"]))
    workspace.delete()

    nobody = (None, "container")
    assert named["/job"] - {nobody} == {(first["id"], first["actor"])}
    assert (named["/second"], named["/third"]) == ({nobody}, {(third["id"], third["actor"])})
    assert [one["host"] for one in second["denied"]] == ["10.9.9.9"]


def test_a_caller_that_may_not_write_has_the_same_network(server, workspace):
    assign(workspace, "all")
    reader = workspace.using(server.client_with("exec"))

    assert (
        json.loads(reader.sh("curl -sf https://a.example.test/x", backend="container"))["target"]
        == "/x"
    )
