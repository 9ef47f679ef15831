"""What the labels in a file of pairs mean, and which of a model's labels they are."""

import collections
import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Self

from nli_layers.data.columns import canonical
from nli_layers.data.rows import Row
from nli_layers.errors import InputError

NLI_LABELS = ENTAILMENT, NEUTRAL, CONTRADICTION = ("entailment", "neutral", "contradiction")
NOT_ENTAILMENT = "not_entailment"
_SPELLINGS = {
    ENTAILMENT: ["e", "entail", "entails", "entailed", "entailing"],
    NEUTRAL: ["n"],
    CONTRADICTION: ["c", "contradict", "contradicts", "contradicted", "contradictory"],
    NOT_ENTAILMENT: [
        "non_entailment",
        "no_entailment",
        "not_entailed",
        "not_entail",
        "not_entails",
    ],
}
_FEVER_LABELS = {
    **dict.fromkeys(["supports", "supported"], ENTAILMENT),
    **dict.fromkeys(["notenoughinfo", "nei"], NEUTRAL),
    **dict.fromkeys(["refutes", "refuted"], CONTRADICTION),
}
_MEANINGS = _FEVER_LABELS | {
    canonical(x): label for label, xs in _SPELLINGS.items() for x in (label, *xs)
}

# How SNLI's own files and Hugging Face's copy mark a row without a gold label.
NO_GOLD_MARKS = ("-", "-1")
# On a larger share of a file's rows, such a mark may be a class.
MAX_NO_GOLD_SHARE = 0.1
# A label on more than one row is a class, and no typo, unless it is within both of these limits.
MAX_TYPO_SHARE, MAX_TYPO_ROWS = 0.01, 9


def nli_meaning(label: str) -> str | None:
    return _MEANINGS.get(canonical(label))


def find_labels(used: Mapping[str, int]) -> list[str]:
    """The labels to train on. `used` has the number of rows for each spelling.

    NLI's labels get their usual names. Beside all three, any other label is a typo.
    """
    meanings = set(map(nli_meaning, used))
    # A lone letter may be a grade, or a no.
    spelled_out = {nli_meaning(label) for label in used if len(label) > 1}
    if spelled_out >= set(NLI_LABELS) or (None not in meanings and meanings >= set(NLI_LABELS)):
        return list(NLI_LABELS)
    if None not in meanings and len(meanings) > 1:
        return [label for label in _SPELLINGS if label in meanings]
    return labels_as_spelled(used)


def labels_as_spelled(used: Mapping[str, int]) -> list[str]:
    """The different labels in `used`, each in its commonest spelling."""
    spellings: dict[str, str] = {}
    for label, _ in collections.Counter(used).most_common():
        spellings.setdefault(canonical(label), label)
    if set(NLI_LABELS) <= set(spellings):
        return list(NLI_LABELS)
    if not spellings:
        raise InputError("No training row has a label. List the labels with `label_names`.")
    if len(spellings) < 2:
        raise InputError(f'Every training row has the label "{next(iter(used))}". Two are needed.')
    standard = [label for label in NLI_LABELS if label in spellings]
    return standard + [spellings[key] for key in sorted(spellings) if key not in NLI_LABELS]


def match_label(label: str, labels: Sequence[str]) -> str | None:
    """The one of `labels` that `label` is, in whatever spelling."""
    if same := [known for known in labels if canonical(known) == canonical(label)]:
        return same[0]
    meanings, meaning = {nli_meaning(known): known for known in labels}, nli_meaning(label)
    if None in meanings:
        return None
    if meaning in (NEUTRAL, CONTRADICTION) and meaning not in meanings:
        meaning = NOT_ENTAILMENT
    return meanings.get(meaning)


def two_way_labels(labels: Sequence[str]) -> list[str]:
    """Entailment, as `labels` spell it, and everything else."""
    return [match_label(ENTAILMENT, labels) or ENTAILMENT, NOT_ENTAILMENT]


@dataclasses.dataclass(frozen=True)
class FileLabels:
    """How one file uses its labels.

    Attributes:
        rows: The number of rows for each spelling, without the marks for no gold label.
        valid: The same, for the rows that have no fault.
        first: Where each first stands.
    """

    rows: collections.Counter[str]
    valid: collections.Counter[str]
    first: dict[str, str]

    @classmethod
    def count(cls, rows: Iterable[Row], known: Collection[str], *, listed: bool) -> Self:
        """`known` are a model's labels or, if `listed`, all that the user says there are."""
        found = cls(collections.Counter(), collections.Counter(), {})
        for row in rows:
            if row.target:
                found.rows[row.target] += 1
                found.valid[row.target] += not row.fault
                found.first.setdefault(row.target, row.location)
        for mark in NO_GOLD_MARKS:
            is_opposite = mark.replace("-", "+") in found.rows and not listed
            if mark not in known and not is_opposite:
                if not listed:
                    found._ask_if_frequent(mark)
                del found.rows[mark], found.valid[mark]
        return found

    def matcher(self, labels: Sequence[str], *, two_way: bool = False) -> Callable[[Row], Row]:
        """Gives a row its label's spelling in `labels`, or marks it as unlabelled or bad.

        Raises an error if that would leave a whole class with bad rows only.
        """
        if two_way:
            labels = two_way_labels(labels)
        matches = {spelling: match_label(spelling, labels) for spelling in self.rows}
        self._refuse_lost_class(matches, labels)

        def match(row: Row) -> Row:
            if row.target not in matches:
                return row._replace(unlabelled=bool(row.target))
            if (label := matches[row.target]) is None:
                return row._replace(fault=row.fault or _unknown(row.target, labels))
            return row if label == row.target else row._replace(target=label)

        return match

    def is_two_way(self, labels: Sequence[str], label_names: Sequence[str]) -> bool:
        """Whether a model with `labels` must add up neutral and contradiction for this file."""
        if sorted(map(str, map(nli_meaning, labels))) != sorted(NLI_LABELS):
            return False
        meanings = set(map(nli_meaning, [*self.rows, *label_names])) - {None}
        return CONTRADICTION not in meanings and (
            NOT_ENTAILMENT in meanings or meanings == {ENTAILMENT, NEUTRAL}
        )

    def _ask_if_frequent(self, mark: str) -> None:
        others = [label for label in self.rows if label not in NO_GOLD_MARKS]
        is_snli = mark == "-" and all(map(nli_meaning, others))
        if self.rows[mark] > max(MAX_NO_GOLD_SHARE * self.rows.total(), 1) and not is_snli:
            raise InputError(
                f"{self.first[mark]} and {self.rows[mark] - 1:,} more: the label {mark} may be a "
                "class, or mean no gold label. List the classes, as in "
                f"`label_names={mark},0,1` or `label_names={','.join(NLI_LABELS)}`."
            )

    def _refuse_lost_class(self, matches: Mapping[str, str | None], labels: Sequence[str]) -> None:
        kept = {matches[spelling] for spelling, count in self.valid.items() if count} - {None}
        lost = {x: count for x, count in self.rows.most_common() if matches[x] not in kept}
        total = self.rows.total()
        typo_rows = max(min(MAX_TYPO_SHARE * total, MAX_TYPO_ROWS), 1)
        # Nor are many different unknown labels typos, even if each is rare.
        if lost and (max(lost.values()) > typo_rows or sum(lost.values()) > max(total / 10, 1)):
            label, count = next(iter(lost.items()))
            cause = _unknown(label, labels)
            if matches[label]:
                cause = f'every row with the label "{label}" is bad'
            raise InputError(
                f"{self.first[label]}: {cause}. A whole class is never skipped, and this one has "
                f"{count:,} of the {total:,} rows."
            )


def with_no_gold_marked(rows: Sequence[Row], label_names: Sequence[str]) -> list[Row]:
    """For a look at a file, which asks nothing: a mark with no opposite means no gold label."""
    used = {row.target for row in rows}
    marks = {m for m in NO_GOLD_MARKS if m not in label_names and m.replace("-", "+") not in used}
    return [row._replace(unlabelled=row.target in marks) for row in rows]


def _unknown(label: str, labels: Sequence[str]) -> str:
    advice = f"`label_map={label[:50]}:LABEL` maps it"
    if label.isdigit():
        advice = "Say what 0, 1 and so on mean with `label_names`"
    return f'unknown label "{label[:50]}". Known labels: {", ".join(labels)}. {advice}'
