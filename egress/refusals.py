"""Why the gateway did not carry a request, and how it says so."""

from http import HTTPStatus

from computerd import gateway
from egress.decision import Decision


class Refusal(Exception):
    """`kind` goes into the reply's header, for clients that map it to errors of their own."""

    def __init__(self, status: int, kind: str, message: str, rule: str = "") -> None:
        super().__init__(message)
        self.status, self.kind, self.message, self.rule = status, kind, message, rule

    @classmethod
    def of(cls, decision: Decision) -> "Refusal":
        kind = "denied-request" if decision.is_narrow else "denied"
        return cls(403, kind, decision.reason, decision.rule)

    @classmethod
    def invalid(cls, problem: object) -> "Refusal":
        return cls(400, "invalid", f"The gateway cannot read this request. {problem}")

    @property
    def is_denial(self) -> bool:
        return self.status < HTTPStatus.INTERNAL_SERVER_ERROR

    def as_reply(self, has_body: bool = True) -> bytes:
        return gateway.reply(self.status, self.kind, self.message, has_body)
