"""Signing in and out, and changing one's password. The admin uses the same views."""

from typing import Any

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from primitives.errors import DeskhandError
from webui import throttle
from webui.gate import render, see_other, to_sign_in
from workspaces.services import refusals
from workspaces.services.teams import record_for_installation
from workspaces.signed_in import SavesPasswordAlone, actor_name


class PasswordForm(SavesPasswordAlone, PasswordChangeForm):
    pass


def _address(request: HttpRequest) -> str:
    return str(request.META.get("REMOTE_ADDR", ""))


def record(request: HttpRequest, action: str, *args: Any, **detail: Any) -> None:
    record_for_installation(actor_name(request), action, *args, address=_address(request), **detail)


def _record_refusal(request: HttpRequest, action: str, name: str, reason: str) -> None:
    # People paste passwords into the wrong box, so only a real name is kept.
    known = name if User.objects.filter(username=name).exists() else ""
    refusals.record(action, {"address": _address(request), "reason": reason}, target=known)


def _throttled(request: HttpRequest, error: DeskhandError, page: str, **more: Any) -> HttpResponse:
    response = render(request, page, 429, refusal=error.message, **more)
    response["Retry-After"] = error.more["seconds"]
    return response


@sensitive_post_parameters()
def sign_in(request: HttpRequest, default: str = "/") -> HttpResponse:
    wanted = request.POST.get("next") or request.GET.get("next", "")
    is_ours = wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None)
    destination = wanted if is_ours else default
    if request.method != "POST":
        return render(request, "sign_in.html", form=AuthenticationForm(request), next=destination)
    form = AuthenticationForm(request, request.POST)
    # The name is normalised as the form does it, so that another spelling earns no new attempts.
    name = form.fields["username"].to_python(request.POST.get("username")) or ""
    name = name.replace("\0", "")[:1000]
    try:
        throttle.begin(name, _address(request))
    except DeskhandError as error:
        _record_refusal(request, "auth.login", name, "throttled")
        form = AuthenticationForm(request, initial={"username": name})
        return _throttled(request, error, "sign_in.html", form=form, next=destination)
    if not form.is_valid():
        _record_refusal(request, "auth.login", name, "wrong")
        return render(request, "sign_in.html", form=form, next=destination)
    throttle.succeeded(name, _address(request))
    auth.login(request, form.get_user())
    record(request, "auth.login")
    return see_other(destination)


@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    if request.user.is_authenticated:
        record(request, "auth.logout")
    auth.logout(request)
    return see_other(settings.LOGIN_URL)


@sensitive_post_parameters()
def change_password(request: HttpRequest) -> HttpResponse:
    if not request.user.is_authenticated:
        return to_sign_in(request)
    user, action = request.user, "auth.password_change"
    form = PasswordForm(user)
    if request.method == "POST":
        try:
            throttle.begin(user.username, _address(request))
        except DeskhandError as error:
            _record_refusal(request, action, user.username, "throttled")
            return _throttled(request, error, "password.html", form=form)
        form = PasswordForm(user, request.POST)
        if form.has_error("old_password"):
            _record_refusal(request, action, user.username, "wrong")
        else:
            throttle.succeeded(user.username, _address(request))
    if not form.is_valid():
        return render(request, "password.html", form=form)
    auth.update_session_auth_hash(request, form.save())
    record(request, action)
    messages.success(request, "Your password is changed, and your other sessions have ended.")
    return see_other("/")
