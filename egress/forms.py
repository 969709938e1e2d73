"""The admin's forms for policies and secrets. They take lists as people type them, and then check
them as the API does."""

from dataclasses import asdict
from typing import Any

from django import forms
from django.forms import BaseInlineFormSet
from django.http import HttpRequest

from egress import built_in, decision, pasted
from egress.api.fields import PolicyFields, RuleFields, SecretFields
from egress.decision import MAX_RULES
from egress.models import Mode, Secret
from egress.services import policies
from workspaces.forms import EditModelForm, checked_as
from workspaces.models import Team
from workspaces.signed_in import actor_of, as_form_error

_TOO_MANY = f"A policy may have {MAX_RULES} rules."
_SHORT_INPUT = forms.TextInput({"size": 9})


class WordsField(forms.Field):
    """Takes a list with commas, spaces or line ends between its items."""

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(map(str, value)) if isinstance(value, list) else value

    def to_python(self, value: Any) -> list[str]:
        return pasted.entries(value or "")

    def has_changed(self, initial: Any, data: Any) -> bool:
        return [str(item) for item in initial or ()] != self.to_python(data)


class _TeamOwnedForm(EditModelForm):
    request: HttpRequest

    @property
    def team(self) -> Team:
        found: Team = self.cleaned_data.get("team") or self.instance.team
        return found

    @property
    def name(self) -> str:
        return str(self.cleaned_data.get("name") or self.instance.name)


class RuleForm(EditModelForm):
    ports = WordsField(
        required=False,
        widget=_SHORT_INPUT,
        help_text="Such as 443, 8000-8999. Empty: 80 and 443 to allow, and every port to deny.",
    )
    methods = WordsField(required=False, widget=_SHORT_INPUT, help_text="Empty: all.")

    def check(self, cleaned: dict[str, Any]) -> None:
        names = RuleFields().fields.keys()
        self.rule = checked_as(self, RuleFields(data={name: cleaned[name] for name in names}))
        cleaned.update(self.rule)


class RuleFormSet(BaseInlineFormSet):  # type: ignore[type-arg]
    def rules(self) -> list[dict[str, Any]]:
        kept = (f for f in self.forms if f.cleaned_data and not f.cleaned_data.get("DELETE"))
        return [form.rule for form in kept]

    def clean(self) -> None:
        """Checks the policy as a whole, which is possible only once its rules are known."""
        super().clean()
        form = getattr(self.instance, "form", None)
        if any(self.errors) or form is None or form.errors:
            return
        form.policy["rules"] = _without_repeats(self.rules() + form.pasted_rules)
        if len(form.policy["rules"]) > MAX_RULES:
            raise forms.ValidationError(_TOO_MANY)
        with as_form_error():
            policies.check(actor_of(form.request, form.team.id), form.policy)


def _without_repeats(rules: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return list({decision.Rule.of(rule): rule for rule in rules}.values())


def _paste_field(label: str, help_text: str) -> forms.CharField:
    area = forms.Textarea({"rows": 3})
    return forms.CharField(label=label, required=False, widget=area, help_text=help_text)


class SecretChoice(forms.ModelMultipleChoiceField):  # type: ignore[type-arg]
    def label_from_instance(self, obj: Secret) -> str:
        return f"{obj.team}/{obj}"


class PolicyForm(_TeamOwnedForm):
    include = forms.MultipleChoiceField(
        label="Ready-made rules",
        choices=[(name, name) for name in built_in.HOSTS],
        help_text="<br>".join(f"{n}: {', '.join(h.split())}" for n, h in built_in.HOSTS.items()),
        widget=forms.CheckboxSelectMultiple,
        required=False,
    )
    allow_networks = WordsField(
        required=False,
        widget=forms.TextInput({"class": "vTextField"}),
        help_text="Private networks that allowed hosts may resolve to, such as 10.1.0.0/16. "
        "Superusers only.",
    )
    secrets = SecretChoice(
        Secret.objects.select_related("team"), widget=forms.CheckboxSelectMultiple, required=False
    )
    allow = _paste_field(
        "Add hosts to allow", "Hosts or URLs, in any case, on lines or with commas between them."
    )
    deny = _paste_field("Add hosts to deny", "An entry with no port is denied on every port.")
    opened_at = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        if self.instance.pk and isinstance(choice := self.fields.get("secrets"), SecretChoice):
            choice.queryset = self.instance.team.secrets.all()
            # The audit page links here with a proposed rule.
            self.fields["allow"].initial = self.request.GET.get("allow", "")
            self.initial["opened_at"] = self.instance.updated_at.isoformat()
        if not getattr(self.request.user, "is_superuser", False):
            self.fields.pop("allow_networks", None)
            if isinstance(mode := self.fields.get("mode"), forms.ChoiceField):
                mode.choices = [one for one in Mode.choices if one[0] != Mode.DIRECT]
                mode.error_messages["invalid_choice"] = "Only a superuser can choose other modes."

    @property
    def is_trial(self) -> bool:
        return "_test" in self.data

    def is_valid(self) -> bool:
        """For the tester, the admin checks everything and then shows the form again unsaved."""
        return super().is_valid() and not self.is_trial

    def _pasted(self, action: str) -> list[dict[str, Any]]:
        try:
            found = pasted.rules(self.cleaned_data[action], action)
        except ValueError as error:
            raise forms.ValidationError({action: str(error)}) from error
        if len(found) > MAX_RULES:
            raise forms.ValidationError({action: _TOO_MANY})
        return [asdict(rule) for rule in found]

    def check(self, cleaned: dict[str, Any]) -> None:
        # A merge of two people's rules could allow what neither of them meant to.
        if cleaned["opened_at"] not in ("", self.initial.get("opened_at")):
            raise forms.ValidationError(
                "This policy was changed after you opened it, so nothing was saved. Open it again."
            )
        if any(secret.team_id != self.team.id for secret in cleaned["secrets"]):
            raise forms.ValidationError({"secrets": "That secret belongs to another team."})
        is_taken = self.team.policies.filter(name=self.name).exclude(pk=self.instance.pk).exists()
        if is_taken or self.name in built_in.RESERVED:
            raise forms.ValidationError({"name": "A policy of that name exists already."})
        sent = {name: cleaned.get(name, empty) for name, empty in policies.EMPTY.items()}
        sent |= {
            "name": self.name,
            "secrets": [secret.name for secret in cleaned["secrets"]],
            "rules": self._pasted(decision.ALLOW) + self._pasted(decision.DENY),
        }
        self.policy = checked_as(self, PolicyFields(data=sent))
        self.pasted_rules = self.policy.get("rules", [])
        self.instance.form = self  # `RuleFormSet.clean` runs later, and needs this form.


class SecretForm(_TeamOwnedForm):
    value = forms.CharField(
        required=False,
        widget=forms.PasswordInput({"autocomplete": "new-password", "class": "vTextField"}),
        help_text="It is never shown again. Leave it empty to keep it.",
    )
    hosts = WordsField(
        widget=forms.Textarea({"rows": 2}),
        help_text="It is added to HTTPS requests to these, on any port that the policy allows.",
    )

    class Meta:
        help_texts = {
            "format": "Such as Bearer {value}, or Basic {base64} for a value like user:password.",
            "env": "For a tool that will not start without one. It holds no secret.",
        }

    def full_clean(self) -> None:
        """The value is never sent back. Without a word, the next save would keep the old one."""
        super().full_clean()
        if self.errors and self.data.get("value") and "value" not in self.errors:
            self.add_error("value", "Enter it again. For safety, this page does not hold it.")

    def clean_hosts(self) -> list[str]:
        try:
            found = pasted.rules(" ".join(self.cleaned_data["hosts"]), decision.ALLOW)
        except ValueError as error:
            raise forms.ValidationError(str(error)) from error
        if any(rule.ports or rule.path_prefix for rule in found):
            raise forms.ValidationError("Give hosts alone. A policy's rules limit ports and paths.")
        return [rule.host for rule in found]

    def check(self, cleaned: dict[str, Any]) -> None:
        if self.team.secrets.filter(name=self.name).exclude(pk=self.instance.pk).exists():
            raise forms.ValidationError({"name": "The team has a secret of that name."})
        sent = {name: cleaned[name] for name in ("hosts", "header", "format", "env")}
        sent |= {"name": self.name} | ({"value": cleaned["value"]} if cleaned["value"] else {})
        self.secret = checked_as(self, SecretFields(data=sent, partial=bool(self.instance.pk)))
