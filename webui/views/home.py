"""The pages that belong to no team."""

from django.http import HttpRequest, HttpResponse

from primitives.errors import DeskhandError
from webui import links
from webui.gate import refuse, render, see_other, to_sign_in
from workspaces.services import members


def home(request: HttpRequest) -> HttpResponse:
    if not request.user.is_authenticated:
        return to_sign_in(request)
    teams = list(members.actors_of(request.user))
    if len(teams) == 1:
        return see_other(links.of_team(teams[0].name))
    return render(request, "teams.html", teams=teams)


def no_page(request: HttpRequest, exception: Exception) -> HttpResponse:
    if request.path.startswith("/teams/") and request.path.endswith("/"):
        request.path = request.path.rstrip("/")
        return see_other(links.here(request))
    return refuse(request, DeskhandError("ENOENT", "There is no such page."))


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    advice = "The page may be from before you last signed in. Go back to it, and send it again."
    return refuse(request, DeskhandError("EACCES", f"Nothing was done. {advice} ({reason})"))
