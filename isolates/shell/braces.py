"""Brace expansion, of which bashkit skips long ranges and cuts large products short."""

import re
from collections.abc import Iterator

from isolates.shell.nodes import Command, Compound, Text, Word

MAX_WORDS = 50_000
_LONGEST_RANGE = 10_000
_RANGE = re.compile(r"\{(-?[0-9]{1,18})\.\.(-?[0-9]{1,18})(?:\.\.-?([0-9]{1,18}))?\}")
_LETTERS = re.compile(r"\{([A-Za-z])\.\.([A-Za-z])")
_INNERMOST = re.compile(r"\{[^{}]*\}")


def expandable(command: Command) -> list[Word]:
    if isinstance(command, Compound):
        return command.words if command.kind == "for" else []
    return command.words + [
        word for one in command.assignments if one.is_array for word in one.values
    ]


def _numbers(found: re.Match[str]) -> range:
    first, last = int(found[1]), int(found[2])
    sign = 1 if last >= first else -1
    return range(first, last + sign, sign * (int(found[3] or 1) or 1))


def count(word: Word) -> int:
    """Returns an upper bound on the number of words that it expands to."""
    bare, total = word.bare, 1
    while "{" in bare and total <= MAX_WORDS and (found := _INNERMOST.search(bare)):
        if numbers := _RANGE.fullmatch(found[0]):
            total *= len(_numbers(numbers))
        elif letters := _LETTERS.match(found[0]):
            total *= abs(ord(letters[1]) - ord(letters[2])) + 1
        else:
            total *= found[0].count(",") + 1
        bare = bare[: found.start()] + bare[found.end() :]
    return total


def long_ranges(word: Word) -> Iterator[tuple[int, int, str]]:
    """Yields each long range's span in the source, and the list that means the same."""
    for part in (part for part in word.parts if isinstance(part, Text) and not part.quote):
        for found in _RANGE.finditer(part.value):
            if abs(int(found[2]) - int(found[1])) >= _LONGEST_RANGE:
                is_padded = any(re.match("-?0.", end) for end in found.groups()[:2])
                width = max(len(found[1]), len(found[2])) if is_padded else 0
                listed = ",".join(str(number).zfill(width) for number in _numbers(found))
                text = f"{{{listed}}}" if "," in listed else listed
                yield part.start + found.start(), part.start + found.end(), text
