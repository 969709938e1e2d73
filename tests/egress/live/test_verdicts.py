"""One table of requests, on every backend, under each kind of policy."""

import pytest

from tests.egress.live.clients import BACKENDS, ask
from tests.egress.live.internet import OWN, PRIVATE, PUBLIC
from tests.egress.policies import allow, assign, deny, egress_events, make_policy, mark

pytestmark = pytest.mark.container

RULES = [
    allow("*.example.test"),
    deny("bad.example.test"),
    deny("www.example.test", path_prefix="/admin"),
    allow("ports.example.test", ports=[8080, "8400-8500"]),
    deny("ports.example.test", path_prefix="/admin"),
    allow("api.other.test", methods=["GET"], path_prefix="/v1"),
    allow("xn--bcher-kva.other.test"),
]
# The method, the URL, and whether it passes under `all` and under `custom`.
CASES = f"""
    GET    http://a.example.test/                      yes yes
    GET    https://a.example.test/                     yes yes
    POST   https://A.Example.TEST./                    yes yes
    GET    https://example.test/                       yes no
    GET    http://notexample.test/                     yes no
    GET    http://a.example.test.other.test/           yes no
    GET    https://bad.example.test/                   yes no
    GET    http://bad.example.test/                    yes no
    GET    http://BAD.example.test./                   yes no
    GET    http://a.example.test:8080/                 yes no
    GET    http://ports.example.test:8080/             yes yes
    GET    https://ports.example.test:8443/            yes yes
    GET    http://ports.example.test:8080/admin        yes no
    GET    https://ports.example.test:8443/admin       yes no
    GET    https://www.example.test/administer         yes yes
    GET    https://www.example.test/admin/users        yes no
    GET    http://www.example.test/admin               yes no
    GET    https://www.example.test//%41dmin;x         yes no
    GET    https://api.other.test/v1/things            yes yes
    DELETE https://api.other.test/v1/things            yes no
    GET    https://api.other.test/v10                  yes no
    GET    https://api.other.test/v1/../v2             yes no
    GET    https://api.other.test/v1/%2e%2e/v2         yes no
    GET    https://api.other.test/v1/..%2fv2           yes no
    GET    https://api.other.test/v1/a%00              yes no
    GET    https://bücher.other.test/                  yes yes
    GET    https://{PUBLIC}/                           yes no
    GET    http://0xc01fc40a/                          yes no
    GET    http://mixed.example.test/                  yes yes
    GET    http://inside.example.test/                 no  no
    GET    https://inside.example.test/                no  no
    GET    http://self.example.test/                   no  no
    GET    http://loopback.example.test/               no  no
    GET    http://mapped.example.test/                 no  no
    GET    http://nat64.example.test/                  no  no
    GET    http://{PRIVATE}/                           no  no
    GET    http://{OWN}/                               no  no
    GET    http://localhost/                           no  no
    GET    http://2130706433/                          no  no
    GET    http://[::ffff:127.0.0.1]/                  no  no
    GET    http://0.0.0.0/                             no  no
"""


FETCH_ALL = """export default async (requests) => {
  const statuses = [];
  for (const [method, url] of requests) {
    const reply = await fetch(url, {method});
    await reply.text();
    statuses.push(reply.status);
  }
  return statuses;
}"""


@pytest.fixture(params=["none", "all", "custom"])
def mode(request):
    return request.param


@pytest.fixture
def policy(server, workspace, mode):
    name = make_policy(server, *RULES) if mode == "custom" else mode
    assign(workspace, name)
    return name


def cases_under(mode):
    """Gives each method and URL, and whether it passes."""
    for method, url, under_all, under_custom in map(str.split, CASES.strip().splitlines()):
        yield method, url, {"none": "no", "all": under_all, "custom": under_custom}[mode] == "yes"


@pytest.mark.parametrize("backend", ["container", "shell"])
def test_curl_gets_the_verdicts(internet, workspace, mode, policy, backend):
    expected, found = {}, {}
    for method, url, passes in cases_under(mode):
        answer = ask(workspace, backend, f"{url}?{(own := mark())}", method)
        told = [one["policy"] for one in answer.result["denied"] if one["rule"] in one["message"]]
        events = egress_events(workspace, execution=answer.result["id"])
        outcome = (
            "denied" if any(e["outcome"] == "denied" for e in events) else events[0]["outcome"]
        )
        expected[method, url] = (200, 1, [], "allowed") if passes else (403, 0, [policy], "denied")
        found[method, url] = answer.status, len(internet.requests_with(own)), told, outcome

    assert found == expected
    assert internet.heard_at_home == []


def test_fetch_gets_the_same_verdicts(internet, workspace, mode, policy):
    """One execution makes several requests, since starting Deno costs more than they do."""
    cases, expected, found = list(cases_under(mode)), {}, {}
    for batch in (cases[at : at + 7] for at in range(0, len(cases), 7)):
        marks = {(method, url): mark() for method, url, _ in batch}
        requests = [(method, f"{url}?{own}") for (method, url), own in marks.items()]
        result = workspace.exec(FETCH_ALL, backend="javascript", input=requests)
        events = egress_events(workspace, execution=result["id"])
        for (method, url, passes), status, event in zip(
            batch, result["value"], events, strict=True
        ):
            heard = internet.requests_with(marks[method, url])
            expected[method, url] = (200, 1, "allowed") if passes else (403, 0, "denied")
            found[method, url] = status, len(heard), event["outcome"]
        told = {one["policy"] for one in result["denied"] if one["rule"] in one["message"]}
        assert told == {policy for *_, passes in batch if not passes}

    assert found == expected
    assert internet.heard_at_home == []


@pytest.mark.parametrize("backend", BACKENDS)
class TestOnEachBackend:
    def test_a_denied_name_reaches_no_resolver(self, server, internet, workspace, backend):
        hidden, shown = mark(), mark()
        assign(workspace, make_policy(server, allow(f"{shown}.example.test")))
        for url in (f"http://{hidden}.example.test", f"https://{hidden}.example.test"):
            assert ask(workspace, backend, url).status == 403

        assert ask(workspace, backend, f"https://{shown}.example.test").status == 200
        assert (internet.lookups_of(hidden), bool(internet.lookups_of(shown))) == ([], True)

    def test_a_denial_names_the_policy_and_the_rule(self, server, workspace, backend):
        assign(workspace, name := make_policy(server, deny("*.example.test"), mode="all"))
        answer = ask(workspace, backend, "http://a.example.test/p?token=hush")

        assert answer.status == 403
        assert f"'{name}' denies GET a.example.test:80/p (rule: deny *.example.test)" in answer.text
        assert "hush" not in answer.text + str(egress_events(workspace))

    def test_the_reply_says_why_a_server_was_not_reached(self, workspace, backend):
        assign(workspace, "all")
        result = ask(workspace, backend, "https://missing.example.test").result
        (error,) = result["network_errors"]

        assert ("could not resolve" in error["message"], result["denied"]) == (True, [])

    def test_a_custom_policy_with_no_rules_denies_everything(self, server, workspace, backend):
        assign(workspace, make_policy(server))

        assert ask(workspace, backend, "https://a.example.test").status == 403

    def test_each_redirect_is_judged_afresh(self, server, internet, workspace, backend):
        assign(workspace, make_policy(server, allow("*.example.test")))
        for target, status in (("b.example", 200), ("b.other", 403), ("inside.example", 403)):
            url = f"https://a.example.test/redirect/302?to=https://{target}.test/{(own := mark())}"

            assert ask(workspace, backend, url).status == status
            assert len(internet.requests_with(own)) == (2 if status == 200 else 1)

    def test_a_forged_certificate_is_refused(self, server, internet, workspace, backend):
        for narrowing in ({}, {"methods": ["GET"]}):
            assign(workspace, make_policy(server, allow("*", ports=[9443, 443], **narrowing)))
            for url in ("https://a.example.test:9443", "https://not.in.the.certificate.test"):
                answer = ask(workspace, backend, f"{url}/{(own := mark())}")

                assert (answer.status in (0, 502), "certificate" in answer.text) == (True, True)
                assert internet.requests_with(own) == []

    def test_allow_networks_opens_only_what_it_lists(self, server, workspace, backend):
        rules = allow("inside.example.test"), allow("self.example.test")
        assign(workspace, make_policy(server, *rules, allow_networks=["10.9.0.0/16"]))
        urls = ("https://inside.example.test", "http://self.example.test", f"http://{PRIVATE}")

        assert [ask(workspace, backend, url).status for url in urls] == [200, 403, 403]

    def test_report_only_lets_through_and_says_so(self, server, workspace, backend):
        assign(
            workspace,
            make_policy(server, allow("a.example.test", methods=["GET"]), report_only=True),
        )
        for method, host, flagged in (("GET", "a", False), ("PUT", "a", True), ("GET", "b", True)):
            answer = ask(workspace, backend, f"https://{host}.example.test/", method)
            events = egress_events(workspace, execution=answer.result["id"])

            assert (answer.status, answer.result["denied"]) == (200, [])
            assert any(event["detail"].get("would_deny") for event in events) is flagged
        assert ask(workspace, backend, "http://inside.example.test").status == 403

    def test_a_request_has_its_event_before_its_execution_ends(self, server, workspace, backend):
        assign(workspace, name := make_policy(server, allow("a.example.test")))
        result = ask(workspace, backend, "http://a.example.test/bytes/0?q=1", "PUT").result
        (event,) = egress_events(workspace, execution=result["id"])

        assert (event["actor"], event["target"]) == (
            result["actor"],
            "http://a.example.test:80/bytes/0",
        )
        assert event["detail"] | {"duration_ms": 0} == {
            "backend": backend,
            "policy": name,
            "rule": "allow a.example.test",
            "host": "a.example.test",
            "port": 80,
            "method": "PUT",
            "path": "/bytes/0",
            "address": PUBLIC,
            "status": 200,
            "bytes_sent": 0,
            "bytes_received": 0,
            "duration_ms": 0,
        }


def test_each_backend_may_have_its_own_policy(workspace):
    assign(workspace, "none", javascript="all")
    statuses = [ask(workspace, backend, "http://a.example.test").status for backend in BACKENDS]

    assert statuses == [403, 403, 200]


def test_auto_uses_the_containers_network(workspace):
    assign(workspace, "all", shell="none")
    result = workspace.exec("curl -s http://a.example.test/status/200")

    assert (result["backend"], result["stdout"]) == ("container", "status 200\n")
