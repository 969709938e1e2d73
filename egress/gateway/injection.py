"""Adds secrets to a request, and masks them in its reply."""

import base64
import re
from uuid import UUID

from egress.decision import VALUE_FIELD, Secret
from egress.gateway import messages
from egress.refusals import Refusal
from workspaces import sealing

_SHORTEST_HIDDEN = 8  # A shorter secret would be found in replies by chance.
_LAST_BREAK = re.compile(rb".*[^\x20-\x7e]", re.S)


class Injection:
    def __init__(self, team_id: UUID, secrets: tuple[Secret, ...]) -> None:
        # If two secrets use one header, the one with the later name wins.
        self._by_header: dict[str, tuple[str, bytes, bytes]] = {}
        self._hidden: list[bytes] = []
        self._buffer = b""
        for secret in secrets:
            self._add(team_id, secret)
        self.names = [name for name, _, _ in self._by_header.values()]

    def _add(self, team_id: UUID, secret: Secret) -> None:
        plain = sealing.unseal(sealing.secret_label(team_id, secret.name), secret.sealed)
        if plain is None:
            message = f"The secret {secret.name} does not open with the server's key."
            raise Refusal(503, "error", f"{message} An admin must set its value again.")
        encoded, pattern = base64.b64encode(plain), secret.format
        text = VALUE_FIELD.sub(lambda s: (encoded if s[1] == "base64" else plain).decode(), pattern)
        self._by_header[secret.header.lower()] = secret.name, secret.header.encode(), text.encode()
        forms = (encoded, plain, plain.partition(b":")[2], plain.replace(b"/", b"\\/"))
        self._hidden += [form for form in dict.fromkeys(forms) if len(form) >= _SHORTEST_HIDDEN]

    def added_to(self, headers: messages.Headers) -> messages.Headers:
        added = [(name, text) for _, name, text in self._by_header.values()]
        if self._hidden:  # A compressed reply could not be searched.
            added.append((b"Accept-Encoding", b"identity"))
        return messages.without(headers, *(name for name, _ in added)) + added

    def hide(self, data: bytes) -> bytes:
        for secret in self._hidden:
            data = data.replace(secret, b"*" * len(secret))
        return data

    def feed(self, data: bytes, is_last: bool) -> bytes:
        """Masks the next piece of a body. How much is held back depends only on the secret's
        length, or a client could learn the secret by watching."""
        if not self._hidden:
            return data
        data = self.hide(self._buffer + data)
        cut = len(data) if is_last else max(len(data) + 1 - max(map(len, self._hidden)), 0)
        if found := _LAST_BREAK.match(data, cut):  # No secret spans a line's end.
            cut = found.end()
        self._buffer = data[cut:]
        return data[:cut]
