"""Neutralises control characters in text from users' files, so that a terminal cannot interpret them."""

import re

# C0 and C1 controls, DEL, and the bidirectional overrides and isolates that reorder a displayed line.
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_LAYOUT_CHARACTERS = "\n\t"


def escape_control_characters(text: str) -> str:
    """Return `text` with each control character, except newline and tab, written as its Python escape sequence."""

    def escape_match(match: re.Match[str]) -> str:
        character = match.group()
        if character in _LAYOUT_CHARACTERS:
            return character
        return character.encode("unicode_escape").decode("ascii")

    return _CONTROL_CHARACTER.sub(escape_match, text)


def replace_control_characters(text: str) -> str:
    """Return `text` with each control character replaced by U+FFFD. The length does not change."""
    return _CONTROL_CHARACTER.sub("\N{REPLACEMENT CHARACTER}", text)
