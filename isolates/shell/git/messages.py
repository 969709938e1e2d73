"""Tidying the message of a commit or a tag."""

import re

from isolates.shell.git.objects import Person


def tidy(text: str, *, comments: bool = True) -> str:
    lines = (line.rstrip(" \t\r") for line in text.split("\n") if comments or line[:1] != "#")
    body = re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip("\n")
    return body and f"{body}\n"


def signed_off(message: str, person: Person) -> str:
    line = f"Signed-off-by: {person.address}\n"
    has_trailers = re.search(r"\n\n([\w-]+: .*\n)+\Z", message)
    return message if message.endswith(line) else message + "\n" * (not has_trailers) + line
