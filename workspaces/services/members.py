"""The people in a team, and turning one into an actor."""

from django.contrib.auth.models import AbstractBaseUser, AnonymousUser, User
from django.db.models import QuerySet

from primitives.errors import DeskhandError
from workspaces.access import Action, Actor, operation
from workspaces.models import ROLE_SCOPES, Member, Role, Scope, Team

LIST = Action("member.list", (Scope.READ,), team_wide=True)
CREATE = Action("member.create", (Scope.ADMIN,), team_wide=True, atomic=True)
UPDATE = Action("member.update", (Scope.ADMIN,), team_wide=True, atomic=True)
DELETE = Action("member.delete", (Scope.ADMIN,), team_wide=True, atomic=True)

ACTOR_PREFIX = "user:"


def actor_name(user: AbstractBaseUser | AnonymousUser) -> str:
    return ACTOR_PREFIX + user.get_username()


def actors_of(user: User) -> dict[Team, Actor]:
    """Returns an actor for each of the user's teams. A superuser has every scope in every team."""
    name = actor_name(user)
    if user.is_superuser:
        return {team: Actor(name, team.id) for team in Team.objects.order_by("name")}
    rows = Member.objects.filter(user=user).select_related("team").order_by("team__name")
    return {
        member.team: Actor(name, member.team_id, ROLE_SCOPES[member.role], member_id=member.pk)
        for member in rows
    }


def list_members(actor: Actor) -> QuerySet[Member]:
    with operation(actor, LIST):
        return Member.objects.filter(team_id=actor.team_id).select_related("user")


def add(actor: Actor, username: str, role: str) -> Member:
    with operation(actor, CREATE, target=username) as op:
        if (user := User.objects.filter(username=username).first()) is None:
            raise DeskhandError("ENOENT", f"There is no user named {username}.")
        member, is_new = Member.objects.get_or_create(
            team_id=actor.team_id, user=user, defaults={"role": role}
        )
        if not is_new:
            raise DeskhandError("EEXIST", f"{username} is in the team already.")
        op.detail = {"role": role}
    return member


def change_role(actor: Actor, member_id: int, role: str) -> None:
    with operation(actor, UPDATE, target=f"#{member_id}") as op:
        member = _to_change(actor, member_id, stays_admin=role == Role.ADMIN)
        op.target, op.detail = str(member.user), {"before": member.role, "after": role}
        member.role = role
        member.save(update_fields=["role"])


def remove(actor: Actor, member_id: int) -> None:
    with operation(actor, DELETE, target=f"#{member_id}") as op:
        member = _to_change(actor, member_id, stays_admin=False)
        op.target, op.detail = str(member.user), {"before": member.role}
        member.delete()


def _to_change(actor: Actor, member_id: int, *, stays_admin: bool) -> Member:
    rows = Member.objects.filter(team_id=actor.team_id).select_for_update()
    admins = {one.pk for one in rows.filter(role=Role.ADMIN, user__is_active=True)}
    if (member := rows.filter(pk=member_id).first()) is None:
        raise DeskhandError("ENOENT", "That person is not in the team.")
    # Whoever acts from outside the team can still let somebody in afterwards.
    if actor.member_id and admins == {member.pk} and not stays_admin:
        raise DeskhandError("EBUSY", "The team would have no admin. Make somebody else one first.")
    return member
