"""A team's people."""

from django import forms
from django.http import HttpResponse

from webui.forms import VERBATIM, shown_in
from webui.gate import Visit, page
from workspaces.models import Role
from workspaces.services import members
from workspaces.store import DeskhandError


class MemberForm(forms.Form):
    username = forms.CharField(max_length=150, widget=forms.TextInput(VERBATIM))
    role = forms.ChoiceField(choices=Role.choices)


def _listing(visit: Visit, form: MemberForm) -> HttpResponse:
    rows = members.list_members(visit.actor).order_by("user__username")
    return visit.render("members.html", members=rows, roles=Role.choices, form=form)


@page(members.LIST)
def listing(visit: Visit) -> HttpResponse:
    return _listing(visit, MemberForm())


@page(members.CREATE, "POST")
def add(visit: Visit) -> HttpResponse:
    form = MemberForm(visit.posted)
    if form.is_valid():
        with shown_in(form):
            member = members.add(visit.actor, **form.cleaned_data)
            return visit.done(f"Added {member.user}.", f"{visit.team_url}/members")
    return _listing(visit, form)


@page(members.UPDATE, "POST")
def change_role(visit: Visit, member: int) -> HttpResponse:
    if (role := visit.request.POST.get("role", "")) not in Role.values:
        raise DeskhandError("EINVAL", f"role: Give one of {', '.join(Role.values)}.")
    members.change_role(visit.actor, member, role)
    return visit.done("The role is changed.", f"{visit.team_url}/members")


@page(members.DELETE, "POST")
def remove(visit: Visit, member: int) -> HttpResponse:
    members.remove(visit.actor, member)
    after = "/" if member == visit.actor.member_id else f"{visit.team_url}/members"
    return visit.done("Removed from the team. Tokens that they made still work.", after)
