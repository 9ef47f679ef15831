"""Users' text, made safe to show."""

import re


def printable(text: str) -> str:
    """`text` with control characters, other than the line break, spelled out."""
    return re.sub("[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: f"\\x{ord(match[0]):02x}", text)
