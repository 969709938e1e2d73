"""Decides whether a policy allows a request, with no database, DNS or network.

`decide` judges every request, for the gateway and the policy tester alike, so they cannot differ.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from egress import hosts, paths
from egress.addresses import Address, Network, why_refused

NONE, ALL, CUSTOM, DIRECT = MODES = ("none", "all", "custom", "direct")
ALLOW, DENY = "allow", "deny"
DEFAULT_PORTS = (80, 443)
MAX_RULES = 2000
NO_MATCH = "no allow rule matches"
VALUE_FIELD = re.compile(r"\{(value|base64|)\}")  # A secret's value replaces it in its format.
_MAX_QUOTED = 3


@dataclass(frozen=True)
class Rule:
    """The host and the path prefix are normalised. Without ports, an allow rule covers 80 and 443,
    and a deny rule covers every port."""

    action: str
    host: str
    ports: tuple[int | str, ...] = ()  # Each is a number, or a range such as "8000-8999".
    methods: tuple[str, ...] = ()
    path_prefix: str = ""

    @classmethod
    def of(cls, fields: dict[str, Any]) -> "Rule":
        lists = {name: tuple(fields.get(name) or ()) for name in ("ports", "methods")}
        return cls(**fields | lists)

    @property
    def is_narrow(self) -> bool:
        """A narrow rule applies only to some methods or paths of its host."""
        return bool(self.methods or self.path_prefix)

    def covers(self, host: str, port: int) -> bool:
        if not hosts.matches(self.host, host, loosely=self.action == DENY):
            return False
        if self.action == DENY and not self.ports:
            return True
        ranges = (str(one).split("-") for one in self.ports or DEFAULT_PORTS)
        return any(int(ends[0]) <= port <= int(ends[-1]) for ends in ranges)

    def matches(self, method: str, path: str) -> bool:
        if self.methods and method.upper() not in self.methods:
            return False
        is_deny = self.action == DENY
        return not self.path_prefix or paths.is_below(path, self.path_prefix, loosely=is_deny)

    def __str__(self) -> str:
        ports = ",".join(map(str, self.ports))
        target = hosts.join(self.host) + (ports and f":{ports}") + self.path_prefix
        return " ".join(filter(None, (self.action, ",".join(self.methods), target)))


@dataclass(frozen=True)
class Secret:
    name: str
    hosts: tuple[str, ...]
    header: str
    format: str
    env: str
    sealed: str = field(repr=False)


@dataclass(frozen=True)
class Policy:
    name: str
    mode: str
    rules: tuple[Rule, ...] = ()
    allow_networks: tuple[Network, ...] = ()
    secrets: tuple[Secret, ...] = ()
    report_only: bool = False


class Request(NamedTuple):
    """The host is normalised. Without a method it is a tunnel, whose requests are not known yet."""

    host: str
    port: int
    method: str = ""
    path: str = ""  # It is as the client sent it, without the query.
    is_https: bool = False

    def __str__(self) -> str:
        return f"{self.method[:20]} {hosts.join(self.host, self.port)}{self.path[:200]}".strip()


@dataclass(frozen=True)
class Decision:
    is_allowed: bool
    rule: str  # This names the rule that decided, or a stand-in such as "mode none".
    reason: str
    would_deny: bool = False  # It is allowed only because the policy is report-only.
    is_narrow: bool = False  # Method or path matter here, so each request must be judged.
    path: str = ""  # The server gets this path, which is the one that was judged.
    secrets: tuple[Secret, ...] = ()


def decide(policy: Policy, request: Request) -> Decision:
    if policy.mode not in (ALL, CUSTOM, DIRECT):
        advice = "It gives no network. Ask an admin to assign a policy that allows this host."
        return denial(policy, request, "mode none", advice)
    rules = [rule for rule in policy.rules if rule.covers(request.host, request.port)]
    is_open = policy.mode != CUSTOM or any(r.action == ALLOW and not r.is_narrow for r in rules)
    # Beside a rule that allows all of the host, a narrower one changes nothing.
    rules = [r for r in rules if not (is_open and r.action == ALLOW and r.is_narrow)]
    decision = replace(_judge(policy, request, rules), is_narrow=any(r.is_narrow for r in rules))
    if not decision.is_allowed and policy.report_only:
        reason = f"Without report_only, {request} would be denied (rule: {decision.rule})."
        return replace(decision, is_allowed=True, reason=reason, would_deny=True, path=request.path)
    if not decision.is_allowed or not _may_carry_secrets(request):
        return decision
    secrets = [s for s in policy.secrets if any(hosts.matches(h, request.host) for h in s.hosts)]
    return replace(decision, secrets=tuple(secrets))


def _may_carry_secrets(request: Request) -> bool:
    # TRACE asks the server to send the headers back.
    return not request.method or (request.is_https and request.method.upper() != "TRACE")


def _judge(policy: Policy, request: Request, rules: list[Rule]) -> Decision:
    path = request.path
    if not request.method:
        matching = [rule for rule in rules if rule.action == ALLOW or not rule.is_narrow]
    else:
        if any(rule.path_prefix for rule in rules):
            try:
                path = paths.normalise(path)
            except ValueError as error:
                advice = f"Since a rule here is about paths, none may have {error}."
                return denial(policy, request, "plain paths only", advice)
        matching = [rule for rule in rules if rule.matches(request.method, path)]
    if denying := next((rule for rule in matching if rule.action == DENY), None):
        return denial(policy, request, str(denying), "Only an admin can lift that rule.")
    if matching or policy.mode != CUSTOM:
        rule = str(matching[0]) if matching else f"mode {policy.mode}"
        reason = f"The policy '{policy.name}' allows {request} (rule: {rule})."
        return Decision(True, rule, reason, path=path)
    return denial(policy, request, NO_MATCH, _advice(policy, request))


def _advice(policy: Policy, request: Request) -> str:
    allows = [r for r in policy.rules if r.action == ALLOW and hosts.matches(r.host, request.host)]
    if request.port not in DEFAULT_PORTS:  # The default ports then explain the denial.
        allows = [replace(rule, ports=rule.ports or DEFAULT_PORTS) for rule in allows]
    listed = "; ".join(map(str, allows[:_MAX_QUOTED])) + "; ..." * (len(allows) > _MAX_QUOTED)
    return f"For this host it has only: {listed}. " * bool(allows) + "Ask an admin to allow this."


def judge_address(
    policy: Policy, request: Request, address: Address, own: Collection[Address] = ()
) -> Decision | None:
    """Returns a denial, or None if the address that the host resolved to may be dialled."""
    if kind := why_refused(address, own, policy.allow_networks):
        advice = f"It leads to {kind}. An operator can list that in allow_networks."
        return denial(policy, request, "public addresses only", advice)
    return None


def denial(policy: Policy, request: Request, rule: str, advice: str) -> Decision:
    reason = f"The egress policy '{policy.name}' denies {request} (rule: {rule}). {advice}"
    return Decision(False, rule, reason)
