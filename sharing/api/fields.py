"""Artifacts, assets and previews in requests. The shell and JavaScript use the same."""

from typing import Any

from rest_framework import serializers

from egress import urls
from sharing.models import Access
from sharing.services import artifact_tokens, assets, previews
from workspaces.api.parsing import StrictFields, Text, WorkspacePath
from workspaces.models import validate_name


def _lifetime(default: int, longest: int) -> serializers.IntegerField:
    return serializers.IntegerField(
        min_value=1, max_value=longest, default=default, help_text="Seconds."
    )


class NewArtifact(StrictFields):
    name = Text(validators=[validate_name])
    description = Text(default="", allow_blank=True, max_length=1000)
    url = Text(default="", max_length=4096, help_text="A repository to import, under the policy.")
    branch = Text(default="", max_length=255, help_text="Import only this branch or tag.")

    def validate_name(self, name: str) -> str:
        if name.endswith(".git"):
            raise serializers.ValidationError("Leave .git out. The remote has it.")
        return name

    def validate_url(self, url: str) -> str:
        try:
            if url:
                urls.parse(urls.without_password(url))
        except ValueError:  # Its text could quote a part of the password.
            message = "Give an HTTP(S) URL. In a password, percent-encode / ? # and @."
            raise serializers.ValidationError(message) from None
        return url

    def validate(self, fields: dict[str, Any]) -> dict[str, Any]:
        if fields["branch"] and not fields["url"]:
            raise serializers.ValidationError({"branch": "It is only for an import."})
        return fields


class NewArtifactToken(StrictFields):
    scope = serializers.ChoiceField(Access.values, default=Access.READ.value)
    expires_in = _lifetime(artifact_tokens.DEFAULT_SECONDS, artifact_tokens.LONGEST_SECONDS)


class NewPreview(StrictFields):
    port = serializers.IntegerField(min_value=1, max_value=65535)
    expires_in = _lifetime(previews.DEFAULT_SECONDS, previews.LONGEST_SECONDS)


class NewAsset(StrictFields):
    path = WorkspacePath()
    expires_in = _lifetime(assets.DEFAULT_SECONDS, assets.LONGEST_SECONDS)
