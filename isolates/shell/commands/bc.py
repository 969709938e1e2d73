"""bc as a calculator: arithmetic, comparisons, variables, scale and sqrt, exact to the digit."""

import math
import re
from fractions import Fraction
from typing import NamedTuple

from isolates.shell import codec
from isolates.shell.commands.numbers import COMPARISONS
from isolates.shell.errors import Unsupported
from isolates.shell.process import Process
from isolates.shell.usage import command

_TOKEN = re.compile(r"[0-9]+\.?[0-9]*|\.[0-9]+|[a-z][a-z0-9_]*|[<>=!]=|\+\+|--|\S")
_LEVELS = (("<", "<=", ">", ">=", "==", "!="), ("+", "-"), ("*", "/", "%"))
_RESERVED = """
    ibase obase last if else for while define print quit halt read length return auto break
    continue limits warranty history
""".split()
_LINE = 68
_MAX_BITS = 10_000


class _Number(NamedTuple):
    value: Fraction
    scale: int  # This counts the digits after the point.

    @classmethod
    def cut(cls, value: Fraction, scale: int) -> "_Number":
        if value.numerator.bit_length() > _MAX_BITS:
            raise Unsupported("`bc` on numbers this large")
        return cls(Fraction(math.trunc(value * 10**scale), 10**scale), scale)

    def __str__(self) -> str:
        if not self.value:
            return "0"
        digits = str(abs(int(self.value * 10**self.scale))).zfill(self.scale)
        point = len(digits) - self.scale
        return "-" * (self.value < 0) + digits[:point] + "." * bool(self.scale) + digits[point:]


class _Calculator:
    def __init__(self, scale: int = 0) -> None:
        self._variables = {"scale": _Number(Fraction(scale), 0)}
        self._tokens: list[str] = []

    def run(self, program: str) -> list[str]:
        shown = []
        for statement in re.split("[;\n]", program):
            self._tokens = _TOKEN.findall(statement)[::-1]
            name = self._tokens.pop() if self._tokens[-2:-1] == ["="] else None
            if name:
                self._variables[self._name(name)] = self._take("=") and self._level()  # type: ignore[assignment]
            elif self._tokens:
                shown.append(str(self._level()))
            if self._tokens or not 0 <= self._scale <= 1000:
                raise self._unsupported()
        return shown

    @property
    def _scale(self) -> int:
        return int(self._variables["scale"].value)

    def _unsupported(self) -> Unsupported:
        return Unsupported("`bc` beyond plain arithmetic")

    def _name(self, token: str) -> str:
        if not token[0].islower() or token in _RESERVED:
            raise self._unsupported()
        return token

    def _take(self, *tokens: str) -> str:
        return self._tokens.pop() if self._tokens and self._tokens[-1] in tokens else ""

    def _level(self, depth: int = 0) -> _Number:
        if depth == len(_LEVELS):
            base = self._operand()
            return self._power(base, self._level(depth)) if self._take("^") else base
        left = self._level(depth + 1)
        while sign := self._take(*_LEVELS[depth]):
            left = self._combine(sign, left, self._level(depth + 1))
        return left

    def _operand(self) -> _Number:
        token = self._tokens.pop() if self._tokens else "?"
        if token == "-":
            value, scale = self._operand()
            return _Number(-value, scale)
        if token[0].isdigit() or (token[0] == "." and token[1:]):
            return _Number(Fraction(token), len(token.partition(".")[2]))
        if token not in ("(", "sqrt"):
            return self._variables.get(self._name(token), _Number(Fraction(0), 0))
        is_opened = token == "(" or self._take("(")
        inner = self._level()
        if not (is_opened and self._take(")")) or (token == "sqrt" and inner.value < 0):
            raise self._unsupported()
        if token == "(" or inner.value in (0, 1):
            return inner if token == "(" else _Number(inner.value, 0)
        scale = max(self._scale, inner.scale)
        return _Number(Fraction(math.isqrt(int(inner.value * 100**scale)), 10**scale), scale)

    def _combine(self, sign: str, a: _Number, b: _Number) -> _Number:
        if sign in COMPARISONS:
            return _Number(Fraction(COMPARISONS[sign](a.value, b.value)), 0)
        if sign in "+-":
            return _Number(a.value + b.value * int(f"{sign}1"), max(a.scale, b.scale))
        if sign == "*":
            return _Number.cut(
                a.value * b.value, min(a.scale + b.scale, max(self._scale, a.scale, b.scale))
            )
        if not b.value:
            raise Unsupported("`bc` with a division by zero")
        quotient = _Number.cut(a.value / b.value, self._scale)
        if sign == "/":
            return quotient
        return _Number.cut(a.value - quotient.value * b.value, max(self._scale + b.scale, a.scale))

    def _power(self, base: _Number, exponent: _Number) -> _Number:
        count = int(exponent.value)
        if exponent.scale or abs(count) * len(str(base)) > 4000 or (count < 0 and not base.value):
            raise self._unsupported()
        scale = self._scale if count < 0 else min(base.scale * count, max(self._scale, base.scale))
        return _Number.cut(base.value**count, scale)


@command("bc", "l|mathlib q|quiet")
async def bc(p: Process) -> None:
    program = codec.text(await p.read("-"))
    if p.args.operands or program[-1:] not in ("", "\n"):
        raise Unsupported("`bc` on files, or on input without a last line end")
    for text in _Calculator(20 * ("l" in p.args)).run(program):
        p.print("\\\n".join(text[at : at + _LINE] for at in range(0, len(text), _LINE)))
