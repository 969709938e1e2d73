"""Naming a file's encoding, and letting a person choose another."""

from contextlib import suppress
from typing import Any
from urllib.parse import quote

from django import template

from primitives.errors import DeskhandError
from workspaces.store import text

register = template.Library()


@register.filter
def described(encoding: text.Encoding) -> str:
    return encoding.label + " (guessed)" * encoding.is_guess


@register.filter
def in_query(chosen: text.Encoding | None) -> str:
    return f"&encoding={quote(chosen.name)}" if chosen else ""


@register.inclusion_tag("webui/parts/encoding_select.html", takes_context=True)
def encoding_select(context: template.RequestContext) -> dict[str, Any]:
    names, chosen = [one.name for one in text.CHOICES], ""
    with suppress(DeskhandError):
        chosen = text.named(context.request.GET.get("encoding", "")).name
    return {"encodings": dict.fromkeys([*names, chosen or names[0]]), "chosen": chosen}


@register.inclusion_tag("webui/parts/encoding_form.html", takes_context=True)
def encoding_form(context: template.RequestContext, anchor: str = "") -> dict[str, Any]:
    """It opens the same page again."""
    kept = {name: value for name, value in context.request.GET.items() if name != "encoding"}
    return encoding_select(context) | {"kept": kept.items(), "anchor": anchor}
