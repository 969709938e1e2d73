"""A real interface, on both runtimes. Docker's is on the bridge of an engine of the tests' own."""

import shutil
from contextlib import ExitStack, closing

import pytest

from computerd import linux
from tests.egress.live.internet import PUBLIC
from tests.egress.live.namespaces import Namespace
from tests.egress.live.origins import Echo, Listener
from tests.egress.policies import allow, assign, edit_policy, make_policy
from tests.harness.engine import engine, pid_of
from tests.harness.server import checked
from tests.parts import need

pytestmark = pytest.mark.container

# As udev makes it, for the server's mount namespace alone.
_USUAL_TUN = "mount -t tmpfs -o mode=755 none /dev/net && mknod -m 666 /dev/net/tun c 10 200 && "
RAW = "exec 3<>/dev/tcp/{}/7 && echo hello >&3 && head -1 <&3"


@pytest.fixture(scope="module", params=["bubblewrap", "bubblewrap-nobody", "docker"])
def host(request, internet, make_server):
    """A server, and the address of an echo service that its containers could have a route to."""
    need(None if linux.which("slirp4netns") else "slirp4netns is not installed")
    if request.param == "bubblewrap":
        yield request.getfixturevalue("server"), PUBLIC
        return
    if request.param == "bubblewrap-nobody":
        made = make_server("bubblewrap-copy-nobody")
        made.environment["DESKHAND_EGRESS_CA_FILES"] = shutil.copy(internet.root, made.folder)
        with ExitStack() as stack:
            with internet.home.entered():
                stack.enter_context(internet.connect(made, _USUAL_TUN))
            yield made, PUBLIC
        return
    with ExitStack() as stack:
        docker = request.getfixturevalue("docker_engine")
        docker = docker or stack.enter_context(engine(private=True))
        beside = stack.enter_context(closing(Namespace(pid_of(docker))))
        beside.ip("addr add 10.9.8.7 dev lo")
        with beside.entered():
            stack.enter_context(closing(Listener(7, Echo)))
        made = make_server("docker-fuse", egress_ca_files=internet.root)
        made.environment |= docker
        with internet.home.entered():
            stack.enter_context(made)
        yield made, "10.9.8.7"


@pytest.mark.thorough("docker")
def test_a_raw_socket_works_for_as_long_as_the_policy_is_direct(host):
    server, address = host
    policy = make_policy(server, mode="direct")
    workspace = server.container_workspace(egress={"default": "all"})
    before = workspace.exec(RAW.format(address))
    assign(workspace, policy)
    during = workspace.exec(RAW.format(address) + '; echo "$https_proxy"')
    running = workspace.begin("echo started; sleep 300")
    edit_policy(server, policy, mode="all")
    state = checked(workspace.get("/container"))["state"]
    after = workspace.exec(RAW.format(address))
    networks = [e["detail"]["network"] for e in workspace.events(action="container.start")]
    workspace.delete()

    assert (during["stdout"], state) == ("hello\n\n", "stopped")
    assert all("unreachable" in result["stderr"] for result in (before, after))
    assert (
        workspace.events(action="exec.finish", execution=running)[0]["detail"]["exit_code"] == 130
    )
    assert networks == ["gateway", "direct, unaudited", "gateway"]


def test_the_gateway_serves_both_runtimes(host):
    server = host[0]
    policy = make_policy(server, allow(PUBLIC, path_prefix="/status"))
    workspace = server.container_workspace(egress={"default": policy})
    shown = workspace.sh(f"curl -sS https://{PUBLIC}/status/200 https://{PUBLIC}/other")
    workspace.delete()

    assert shown.startswith(f"status 200\nThe egress policy '{policy}' denies")


def test_an_isolate_under_direct_goes_through_the_gateway(server, workspace):
    assign(workspace, make_policy(server, mode="direct"))
    script = "curl -so /dev/null -w '%{http_code} ' a.example.test inside.example.test -o /dev/null"

    assert workspace.sh(script, backend="shell") == "200 403 "
