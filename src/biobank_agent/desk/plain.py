"""The genome layer's messages, for readers who have no command line."""

import re

_COMMAND = re.compile(r"`|(?<!\S)--[a-z]")


def without_commands(note: str) -> str:
    """Such advice means nothing in the portal or a brief, and an agent should not follow it."""
    sentences = re.split(r"(?<=[.?!]) (?=[A-Z])", note)
    return " ".join(each for each in sentences if not _COMMAND.search(each))
