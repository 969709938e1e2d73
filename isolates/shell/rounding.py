"""bash's `printf` and GNU's `seq` round a long double, and the shell has only doubles."""

import re
from decimal import Decimal, localcontext

from isolates.shell.errors import Unsupported

CONVERSION = re.compile(r"%[-+ #0']*[0-9*]*(?:\.([0-9]{0,4}|\*))?[lL]?([efgEFG])")
_NUMBER = re.compile(r"\s*[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_ERROR = Decimal(2) ** -62  # A long double has at most this relative error.


def check(template: str, number: Decimal) -> None:
    """Refuses a number that lies so near to a tie that the two could round it apart."""
    if (double := Decimal(float(number))) == number:
        return
    with localcontext(prec=60):
        near = double, number * (1 - _ERROR), number * (1 + _ERROR)
    for found in CONVERSION.finditer(template.replace("%%", "")):
        kind, given = found[2].lower(), "6" if found[1] is None else found[1] or "0"
        for digits in range(18) if given == "*" else [int(given)]:
            form = f".{max(digits - 1, 0)}e" if kind == "g" else f".{digits}{kind}"
            if len({format(value, form) for value in near}) > 1:
                raise Unsupported(f"the precision to round {str(number)[:30]} for {found[0]}")


def check_printf(words: list[str]) -> None:
    template, *values = words[{"-v": 2, "--": 1}.get("".join(words[:1]), 0) :] or [""]
    for value in filter(_NUMBER.fullmatch, values):
        check(template, Decimal(value.strip()))
