"""A team's policies, and taking a rule back. The admin site and the API edit the rest."""

from django.http import HttpResponse

from egress.decision import Rule
from egress.services import policies
from webui.gate import TEAM, Visit, page


@page(TEAM + "/policies", policies.LIST)
def listing(visit: Visit) -> HttpResponse:
    found = sorted(policies.list_policies(visit.actor), key=lambda policy: "built_in" in policy)
    rows = [policy | {"rules": list(map(Rule.of, policy["rules"]))} for policy in found]
    for row in rows:
        is_permitted = policies.may_change(visit.actor, row["mode"], row["allow_networks"])
        row["can_change"] = is_permitted and "built_in" not in row
    return visit.render("policies.html", policies=rows)


@page(TEAM + "/policies/<name:policy>/remove-rule", policies.UPDATE, "POST")
def remove_rule(visit: Visit, policy: str) -> HttpResponse:
    rule = visit.request.POST.get("rule", "")
    policies.update(visit.actor, policy, without_rule=rule)
    return visit.done(f"Removed from {policy}: {rule}.", f"{visit.team_url}/policies")
