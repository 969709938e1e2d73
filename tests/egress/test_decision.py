from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from egress import built_in
from egress.decision import NO_MATCH, Policy, Request, Rule, Secret, decide

RULES = st.builds(
    Rule,
    st.sampled_from(["allow", "deny"]),
    st.sampled_from(["*", "*.test", "a.test", "b.test"]),
    st.sampled_from([(), (443,), ("80-90",)]),
    st.sampled_from([(), ("GET",)]),
    st.sampled_from(["", "/a", "/a/b"]),
)
REQUESTS = st.builds(
    Request,
    st.sampled_from(["a.test", "test"]),
    st.sampled_from([80, 443, 85]),
    st.sampled_from(["GET", "PUT"]),
    st.sampled_from(["/", "/a", "/a/b/c", "/b/../a", "/a/%2f"]),
    st.booleans(),
)
SECRET = Secret("s", ("a.test",), "X-Key", "{value}", "", "sealed")
POLICIES = st.builds(
    Policy,
    st.just("p"),
    st.sampled_from(["custom", "all"]),
    st.lists(RULES, max_size=4).map(tuple),
    secrets=st.just((SECRET,)),
)


@given(POLICIES, REQUESTS, RULES)
def test_a_deny_rule_never_widens_and_order_never_matters(policy, request, rule):
    verdict = decide(policy, request).is_allowed
    stricter = replace(policy, rules=(*policy.rules, replace(rule, action="deny")))

    assert decide(replace(policy, rules=policy.rules[::-1]), request).is_allowed is verdict
    assert verdict or not decide(stricter, request).is_allowed


@given(POLICIES, REQUESTS)
def test_a_tunnel_that_is_not_read_gets_the_verdict_of_every_request_in_it(policy, request):
    tunnel, inner = decide(policy, Request(*request[:2])), decide(policy, request)

    assert tunnel.is_allowed is inner.is_allowed or (tunnel.is_allowed and tunnel.is_narrow)
    assert tunnel.secrets or not inner.secrets


@given(POLICIES, REQUESTS)
def test_report_only_marks_exactly_the_denials_and_gives_them_no_secret(policy, request):
    enforced, reported = decide(policy, request), decide(replace(policy, report_only=True), request)

    assert (reported.is_allowed, reported.would_deny) == (True, not enforced.is_allowed)
    assert bool(reported.secrets) is (
        enforced.is_allowed and request.is_https and request.host == "a.test"
    )


@given(POLICIES, REQUESTS, st.sampled_from(["none", "", "unheard of"]), st.booleans())
def test_any_other_mode_denies(policy, request, mode, report_only):
    assert not decide(replace(policy, mode=mode, report_only=report_only), request).is_allowed


@pytest.mark.parametrize(
    ("request_", "is_allowed", "rule"),
    [
        (Request("a.test", 80, "get", "/a/1"), True, "allow GET *.test/a"),
        (Request("a.test", 443), True, "allow GET *.test/a"),
        (Request("a.test", 443, "GET", "/a/b"), False, "deny a.test:443,8000-8999/a/b"),
        (Request("a.test", 80, "GET", "/a/b"), True, "allow GET *.test/a"),
        (Request("a.test", 8000), False, NO_MATCH),
        (Request("a.test", 80, "HEAD", "/a"), False, NO_MATCH),
    ],
)
def test_a_decision_names_its_rule(request_, is_allowed, rule):
    allow = Rule("allow", "*.test", (), ("GET",), "/a")
    policy = Policy("p", "custom", (allow, Rule("deny", "a.test", (443, "8000-8999"), (), "/a/b")))
    decision = decide(policy, request_)

    assert (decision.is_allowed, decision.rule) == (is_allowed, rule)
    assert f"(rule: {rule})" in decision.reason
    assert ("it has only: allow GET *.test" in decision.reason) is (rule == NO_MATCH)
    assert ("*.test:80,443/a" in decision.reason) is (request_.port == 8000)


@pytest.mark.parametrize("name", built_in.HOSTS)
def test_a_ready_made_policy_leaves_tls_alone(name):
    policy = built_in.POLICIES[name]
    decision = decide(policy, Request(policy.rules[0].host, 443))

    assert (decision.is_allowed, decision.is_narrow) == (True, False)
    assert not decide(policy, Request("example.com", 443)).is_allowed


@pytest.mark.parametrize("port", [1, 22, 80, 443, 8443, 65535])
def test_a_deny_with_no_ports_covers_every_port(port):
    policy = Policy("p", "all", (Rule("deny", "bad.example"), Rule("deny", "other", (22,))))

    for request in (Request("bad.example", port), Request("bad.example", port, "GET", "/", True)):
        assert not decide(policy, request).is_allowed
    assert decide(policy, Request("other", port)).is_allowed is (port != 22)


def test_a_deny_of_a_path_holds_on_the_port_that_an_allow_opens():
    rules = Rule("allow", "h", (8135,)), Rule("deny", "h", path_prefix="/admin")
    policy = Policy("p", "custom", rules)

    assert not decide(policy, Request("h", 8135, "GET", "/admin")).is_allowed
    assert decide(policy, Request("h", 8135, "GET", "/public")).is_allowed
    assert decide(policy, Request("h", 8135)).is_narrow
