"""Real programs in the container, with their own defaults."""

import json
from contextlib import closing

import pytest

from egress import hosts
from tests.egress.live import packages
from tests.egress.live.internet import PUBLIC
from tests.egress.live.origins import Listener, Web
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


MIRROR = f"{hosts.SERVER}:3141"
FROM_MIRROR = {
    "pip": f"pip install --no-cache-dir -i http://{MIRROR}/simple --trusted-host {hosts.SERVER} "
    "--target . greet >&2; python3 -m greet",
    "npm": f"npm install --cache ./c --no-audit --registry http://{MIRROR} greet >&2; "
    "node -e 'require(\"greet\")'",
}


@pytest.fixture
def mirror(internet, tmp_path):
    """It listens on the server's loopback alone. Gives the requests that it has heard."""
    packages.mirror(tmp_path / MIRROR)
    with (
        internet.home.entered(),
        closing(Listener(3141, Web, None, "127.0.0.1", heard=[], sites=tmp_path)) as listener,
    ):
        yield listener.heard


@pytest.mark.parametrize("tool", FROM_MIRROR)
@pytest.mark.thorough("npm")
@pytest.mark.usefixtures("mirror")
def test_a_package_installs_from_a_mirror_on_the_servers_loopback(server, workspace, tool):
    rule = allow("127.0.0.1", ports=[3141])
    assign(workspace, make_policy(server, rule, allow_networks=["127.0.0.1"]))
    result = workspace.exec(f'set -e; cd "$(mktemp -d)"; {FROM_MIRROR[tool]}', backend="container")

    assert result["stdout"] == f"from {tool}\n", result["stderr"]


def test_the_servers_loopback_needs_leave_and_localhost_stays_the_container(
    server, workspace, mirror
):
    def status(url):
        return workspace.exec(f"curl -so /dev/null -w %{{http_code}} {url}", backend="container")[
            "stdout"
        ]

    assign(workspace, make_policy(server, mode="all"))
    assert status(f"{MIRROR}/greet") == "403"
    rule = allow(hosts.SERVER, ports=[3141])
    assign(workspace, make_policy(server, rule, allow_networks=["127.0.0.1"]))
    others = "localhost:3141", "127.0.0.1:3141", f"{hosts.SERVER}:80"

    assert ([status(url) for url in others], mirror) == (["000", "000", "403"], [])
    assert status(f"{MIRROR}/greet") == "200"
    assert workspace.exec(f"curl -sf http://{MIRROR}/greet", backend="shell")["exit_code"] == 0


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
