"""A list of messages, as the one string that the graph and an export take.

Each message starts a line with its speaker and `SPEAKER_END`. That control character is removed
from the messages themselves, so nothing that anybody wrote can open a turn or change a speaker.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

SPEAKER_END = "\x1f"
# Stands for the speaker of a message that names none.
NOBODY = "?"
# `type` comes last, since it may only tell text from pictures.
SPEAKER_KEYS = ("role", "from", "speaker", "sender", "author", "type")
TEXT_KEYS = ("value", "text", "content", "message", "body")
# Messages in these roles are not part of what was said.
SILENT_ROLES = {"system", "developer", "tool", "function"}


def joined_turns(turns: Sequence[Any]) -> str:
    """A list of messages; or a list of strings, which are the lines of a tagged chat."""
    turns = [turn for turn in turns if turn]
    if all(isinstance(turn, str) for turn in turns):
        return "\n".join(re.sub(rf"[|\r\n{SPEAKER_END}]+", " ", turn) for turn in turns)
    try:
        return "\n".join(filter(None, map(_encoded, turns)))
    except (AttributeError, TypeError) as error:
        raise ValueError("a turn is not a message with a role and content") from error


def _encoded(message: Mapping[str, Any]) -> str:
    speakers = _speakers(message)
    if not SILENT_ROLES.isdisjoint(map(str.lower, speakers)):
        return ""
    given = [message[key] for key in TEXT_KEYS if key in message]
    content = next((value for value in given if value is not None), "")
    if not given or isinstance(content, Mapping):
        raise TypeError("The message has no text.")
    if isinstance(content, Iterable) and not isinstance(content, str):
        content = " ".join(x if isinstance(x, str) else x.get("text") or "" for x in content)
    text = str(content).replace(SPEAKER_END, " ").strip()
    return f"{speakers[0] if speakers else NOBODY}:{SPEAKER_END}{text}" if text else ""


def _speakers(message: Mapping[str, Any]) -> list[str]:
    """What each of the usual keys says. One may hold an object, as in `author.role`."""
    found: list[Any] = []
    for value in (message[key] for key in SPEAKER_KEYS if key in message):
        found += _speakers(value) if isinstance(value, Mapping) else [value]
    names = (" ".join(str(name).split()) for name in found if name is not None)
    return [name for name in names if name not in ("", "text", "message")]


def as_flattened(answer: str) -> str:
    """As runs before format 3 read a list of messages. They must resume on the same rows."""
    tags = {
        **dict.fromkeys(["user", "human", "customer", "patient", "车主", "用户"], "车主说："),
        **dict.fromkeys(
            ["assistant", "gpt", "model", "agent", "doctor", "技师", "客服"], "技师说："
        ),
        NOBODY: "",
    }
    start, *parts = re.split(rf"(?:^|\n)(.*):{SPEAKER_END}", answer)
    return start + "\n".join(
        tags.get(speaker.lower(), f"{speaker}: ") + re.sub(r"[|\r\n]+", " ", text)
        for speaker, text in zip(parts[::2], parts[1::2], strict=True)
    )
