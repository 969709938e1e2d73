"""Which policy a sandbox gets. Its workspace checks whether the token may assign that."""

from primitives.errors import DeskhandError
from workspaces.access import Actor
from workspaces.models import NO_NETWORK, Token

POLICY_KEY = "deskhand.policy"


def policy(actor: Actor, wants_internet: bool | None, metadata: dict[str, str]) -> str:
    """`wants_internet` is None if the caller did not say."""
    if wants_internet is False:
        return NO_NETWORK
    if POLICY_KEY in metadata:
        return metadata[POLICY_KEY]
    granted = Token.objects.values_list("policies", flat=True).get(pk=actor.token_id or 0)
    match sorted({*granted} - {NO_NETWORK}):
        case [only]:
            return str(only)
        case [] if wants_internet:
            message = "This token may assign no network policy. Make one with `--policies`."
            raise DeskhandError("EACCES", message)
        case []:
            return NO_NETWORK
        case several:
            message = f"This token may assign the policies {', '.join(several)}."
            raise DeskhandError("EINVAL", f"{message} Name one in the metadata {POLICY_KEY}.")
