"""Small changes to an English sentence that change what it says.

Each function gives the text as it was if it finds nothing to change.
"""

import itertools
import random
import re
from collections.abc import Callable

Edit = Callable[[str, random.Random], str]

_AUXILIARIES = "is|are|was|were|has|have|had|does|do|did|can|could|will|would|should|must|may"
_AUXILIARY = re.compile(rf"\b(?:{_AUXILIARIES})\b(?!['’])")
_NEGATION = re.compile(r"\b(?:can ?not|ca ?n['’]t|wo ?n['’]t)\b| ?n['’]t\b| (?:not|never|no)\b")
# `has` as a verb of its own.
_POSSESSION = re.compile(r"\b(has|have|had) (?:an?|the|any|some) ")
_PAST_TENSE = re.compile(r"(?<= )[a-z]{3,}ed\b")

_SERIES = [
    words.split()
    for words in (
        "two three four five six seven eight nine ten twelve twenty thirty fifty",
        "first second third fourth fifth last",
        "hundred thousand million billion",
        "minutes hours days weeks months years",
        "January February March April May June July August September October November December",
        "Monday Tuesday Wednesday Thursday Friday Saturday Sunday",
    )
]
_SERIES_OF = {word: series for series in _SERIES for word in series}
_QUANTITY = re.compile(rf"\d+(?:[.,:]\d+)*|\b(?:{'|'.join(_SERIES_OF)})\b")

# A name; or a word between an article and what seems to be a verb or the end of a phrase.
_PARTICIPANT = re.compile(
    r"(?!(?:The|An?|In|On|At|It|We|He|She|They|This|That|There|After|As|But|And|If|When)\b)"
    r"\b[A-Z][a-z]+(?: [A-Z][a-z]+)*\b|(?:(?<=\b[Tt]he )|(?<=\b[Aa] ))[a-z]{3,}"
    r"(?= ?[.,]|$| (?:\w+(?:s|ed|ing)|to|in|on|at|for|from|by|will|must|can)\b)"
)
# A few words that lead from one of them to the other.
_RELATION = re.compile(
    r"( [a-z]+){0,3} ([a-z]{2,}(s|ed|ing)|will|must|can|may|than|to|from|by)( [a-z]+){0,3} "
)
# With one of these between them, the two can change places and still say the same.
_SYMMETRIC = re.compile(r"\b(?:and|or|with|as|near|beside|next|me[e]?ts?|marrie[sd]|borders?)\b")
_CLAUSE_START = re.compile(
    r" ?[,;(]| (?:and|but|while|which|who|because|when|in|on|at|for|with|from|by|after|during) "
)
MIN_CLAIM_WORDS = 3


def negated(text: str, rng: random.Random) -> str:
    """Takes a negation away or, if there is none, adds one."""
    if found := _NEGATION.search(text):
        return _with(text, found, {"c": "can", "w": "will"}.get(found[0][0], ""))
    if found := _POSSESSION.search(text):
        helper = {"has": "does", "have": "do", "had": "did"}[found[1]]
        forms = [f"{found[1]} no ", found[0].replace(found[1], f"{helper} not have")]
        return _with(text, found, rng.choice(forms))
    if found := _AUXILIARY.search(text):
        verb = found[0]
        joined = {"can": ["cannot", "can't"], "will": ["won't"], "may": []}.get(
            verb, [f"{verb}n't"]
        )
        return _with(text, found, rng.choice([f"{verb} not", f"{verb} not", *joined]))
    if found := _PAST_TENSE.search(text):
        return _with(text, found, f"never {found[0]}")
    return text


def renumbered(text: str, rng: random.Random) -> str:
    """Changes a number, a unit of time, a month or a day of the week."""
    if not (quantities := list(_QUANTITY.finditer(text))):
        return text
    found = rng.choice(quantities)
    if series := _SERIES_OF.get(found[0]):
        return _with(text, found, rng.choice([word for word in series if word != found[0]]))
    characters = list(found[0])
    digits = [n for n, character in enumerate(characters) if character.isdigit()]
    # A year keeps its century.
    changed = rng.choice(digits[2:] if re.fullmatch(r"[12]\d{3}", found[0]) else digits)
    other = max((n for n in digits if n < changed), default=changed)
    if characters[other] != characters[changed] != "0" and rng.random() < 0.4:
        characters[other], characters[changed] = characters[changed], characters[other]
    else:
        characters[changed] = rng.choice("123456789".replace(characters[changed], ""))
    return _with(text, found, "".join(characters))


def with_roles_swapped(text: str, rng: random.Random) -> str:
    """Two names or two nouns change places, where that is likely to matter."""
    rivals = [
        (a, b)
        for a, b in itertools.pairwise(_PARTICIPANT.finditer(text))
        if a[0] != b[0]
        and a[0].islower() == b[0].islower()
        and _RELATION.fullmatch(text, a.end(), b.start())
        and not _SYMMETRIC.search(text, a.end(), b.start())
    ]
    if not rivals:
        return text
    first, second = rng.choice(rivals)
    return _with(_with(text, second, first[0]), first, second[0])


def shortened(text: str, rng: random.Random) -> str:
    """Ends before one of its later clauses or phrases."""
    heads = [text[: found.start()].rstrip(" ,;") for found in _CLAUSE_START.finditer(text)]
    heads = [head for head in heads if len(head.split()) >= MIN_CLAIM_WORDS]
    return f"{rng.choice(heads)}." if heads else text


def _with(text: str, found: re.Match[str], new: str) -> str:
    return text[: found.start()] + new + text[found.end() :]
