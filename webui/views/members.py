"""A team's people."""

from django import forms
from django.http import HttpResponse

from primitives.errors import DeskhandError
from webui.forms import VERBATIM, show_errors_in
from webui.gate import TEAM, Visit, page
from workspaces.forms import EditForm
from workspaces.models import Member, Role
from workspaces.services import members


class MemberForm(forms.Form):
    username = forms.CharField(max_length=150, widget=forms.TextInput(VERBATIM))
    role = forms.ChoiceField(choices=Role.choices)


class RoleForm(EditForm, forms.Form):
    role = forms.ChoiceField(choices=Role.choices)


def _role_field(member: Member) -> forms.BoundField:
    form = RoleForm(initial={"role": member.role}, auto_id=False)
    form.fields["role"].widget.attrs["aria-label"] = f"Role of {member.user.get_username()}"
    return form["role"]


@page(TEAM + "/members", members.LIST, name="members")
def listing(visit: Visit, form: MemberForm | None = None) -> HttpResponse:
    rows = members.list_members(visit.actor).order_by("user__username")
    listed = [(member, _role_field(member)) for member in rows]
    admins = [one.pk for one in rows if one.role == Role.ADMIN and one.user.is_active]
    last_admin = visit.actor.member_id if admins == [visit.actor.member_id] else None
    return visit.render(
        "members.html", members=listed, last_admin=last_admin, form=form or MemberForm()
    )


@page(TEAM + "/members/add", members.CREATE, "POST")
def add(visit: Visit) -> HttpResponse:
    form = MemberForm(visit.posted)
    if form.is_valid():
        with show_errors_in(form):
            member = members.add(visit.actor, **form.cleaned_data)
            return visit.done(f"Added {member.user}.", f"{visit.team_url}/members")
    return listing(visit.at(f"{visit.team_url}/members"), form)


@page(TEAM + "/members/<number:member>/role", members.UPDATE, "POST")
def change_role(visit: Visit, member: int) -> HttpResponse:
    form = RoleForm(visit.posted, initial={"role": ""})  # The page posts what it showed.
    if not form.is_valid() or not form["role"].data:
        raise DeskhandError("EINVAL", f"role: Give one of {', '.join(Role.values)}.")
    if not form.has_changed():
        return visit.done("Nothing changed.", f"{visit.team_url}/members")
    members.change_role(visit.actor, member, form.cleaned_data["role"])
    return visit.done("The role is changed.", f"{visit.team_url}/members")


@page(TEAM + "/members/<number:member>/remove", members.DELETE, "POST")
def remove(visit: Visit, member: int) -> HttpResponse:
    members.remove(visit.actor, member)
    after = "/" if member == visit.actor.member_id else f"{visit.team_url}/members"
    return visit.done("Removed from the team. Tokens that they made still work.", after)
