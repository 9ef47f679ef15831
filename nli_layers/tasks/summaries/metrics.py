"""How good summaries are. ROUGE and the competition's score run to 100, shares to 1."""

import collections
import dataclasses
import re
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from rouge_score import rouge_scorer

from nli_layers.data.batches import chunks, columns
from nli_layers.data.results import Result
from nli_layers.data.rows import Row
from nli_layers.evaluation.table import Table, percent
from nli_layers.tasks.summaries.baselines import baseline_summaries
from nli_layers.tasks.summaries.chats import ChatFormat, read_chat
from nli_layers.tasks.summaries.competition import competition_f
from nli_layers.tasks.summaries.rouge import RougeTokenizer
from nli_layers.tasks.task import Metrics
from nli_layers.text.prose import collapse_spaces, split_prose

ROUGE_NAMES = {"rouge1": "rouge_1", "rouge2": "rouge_2", "rougeL": "rouge_l"}
REPEAT_SIZE = 4


def competition_scores(summaries: Sequence[str], references: Sequence[str]) -> np.ndarray:
    """Each row's ROUGE-L F with β = 1.2 over characters, without white space."""
    characters = [
        tf.strings.unicode_decode([_squeezed(text) for text in texts], "UTF-8")
        for texts in (summaries, references)
    ]
    return 100 * competition_f(*characters).numpy().astype("float64")


def overlap_scores(summaries: Sequence[str], references: Sequence[str]) -> dict[str, float]:
    return {name: statistics.fmean(x) for name, x in row_overlaps(summaries, references).items()}


@dataclasses.dataclass
class _Mean:
    total: float = 0.0
    count: int = 0

    def add(self, values: Sequence[float]) -> None:
        self.total, self.count = self.total + sum(values), self.count + len(values)

    @property
    def value(self) -> float | None:
        return self.total / self.count if self.count else None


class SummaryScorer:
    """The model's metrics, the baselines' on the same rows, and what cutting the source costs."""

    def __init__(self, form: ChatFormat, max_length: int) -> None:
        self._form, self._max_length = form, max_length
        self._means: dict[str, dict[str, _Mean]] = collections.defaultdict(dict)

    def add(self, rows: Sequence[Row], results: Sequence[Result]) -> list[float]:
        references = [row.target for row in rows]
        wanted, sources = _tokens(references), _tokens([" ".join(row.texts) for row in rows])

        def values(texts: Sequence[str]) -> dict[str, Sequence[float]]:
            written = _tokens(texts)
            grams = [collections.Counter(_ngrams(tokens, REPEAT_SIZE)) for tokens in written]
            return {
                **row_overlaps(texts, references),
                "digit_tokens_kept": _found(map(_with_digits, wanted), written),
                "invented_numbers": [not x for x in _found(map(_with_digits, written), sources)],
                "repetition": [
                    seen > 0 for row in grams for n in row.values() for seen in range(n)
                ],
                "characters": list(map(len, texts)),
            }

        systems = {
            "model": [result["summary"] for result in results],
            **baseline_summaries(rows, self._form, self._max_length),
        }
        groups: dict[str, Any] = {name: values(texts) for name, texts in systems.items()}
        groups["reference_bigrams"] = _bigrams_found(rows, self._form)
        for group, named in groups.items():
            for name, numbers in named.items():
                self._means[group].setdefault(name, _Mean()).add(numbers)
        return [round(100 - score, 3) for score in groups["model"]["competition_score"]]

    def metrics(self) -> Metrics:
        groups = {
            group: {name: mean.value for name, mean in means.items()}
            for group, means in self._means.items()
        }
        bigrams = groups.pop("reference_bigrams")
        for system in groups.values():
            system["repetition"] = system["repetition"] or 0.0
        model, rows = groups.pop("model"), self._means["model"]["characters"].count
        return {"rows": rows, **model, "baselines": groups, "reference_bigrams": bigrams}

    def table(self, metrics: Metrics) -> Table:
        systems, bigrams = {"model": metrics, **metrics["baselines"]}, metrics["reference_bigrams"]
        lines = (
            ("competition_score", "competition score", "{:.2f}".format),
            ("rouge_1", "ROUGE-1", "{:.2f}".format),
            ("rouge_2", "ROUGE-2", "{:.2f}".format),
            ("rouge_l", "ROUGE-L", "{:.2f}".format),
            ("exact_match", "exact matches", percent),
            ("digit_tokens_kept", "digit tokens kept", percent),
            ("invented_numbers", "invented numbers", percent),
            ("repetition", "repeated 4-grams", percent),
            ("characters", "mean characters", "{:.0f}".format),
        )
        return Table(
            f"The model and the baselines on {metrics['rows']:,} rows",
            ["", *(name.replace("_", " ") for name in systems)],
            [[name, *(show(each[key]) for each in systems.values())] for key, name, show in lines],
            f"The sources hold {percent(bigrams['whole'])} of the references' bigrams; "
            f"as cut, {percent(bigrams['cut'])}.",
        )


def reference_bigrams(rows: Sequence[Row], form: ChatFormat) -> dict[str, float | None]:
    """The share of the references' bigrams that the sources hold, `whole` and as `cut`."""
    return {
        name: statistics.fmean(x) if x else None for name, x in _bigrams_found(rows, form).items()
    }


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _tokens(texts: Sequence[str]) -> list[list[bytes]]:
    return [row for chunk in chunks(texts) for row in split_prose(collapse_spaces(chunk)).to_list()]


def _with_digits(tokens: list[bytes]) -> list[bytes]:
    return [token for token in tokens if re.search(r"\d", token.decode())]


def _ngrams(tokens: list[bytes], size: int) -> list[tuple[bytes, ...]]:
    return [tuple(tokens[start : start + size]) for start in range(len(tokens) - size + 1)]


def row_overlaps(summaries: Sequence[str], references: Sequence[str]) -> dict[str, Sequence[float]]:
    scorer = rouge_scorer.RougeScorer(list(ROUGE_NAMES), tokenizer=RougeTokenizer())
    pairs = list(zip(references, summaries, strict=True))
    rouge = [scorer.score(*pair) for pair in pairs]
    return {
        "competition_score": competition_scores(summaries, references).tolist(),
        **{name: [100 * row[kind].fmeasure for row in rouge] for kind, name in ROUGE_NAMES.items()},
        "exact_match": [_squeezed(a) == _squeezed(b) for a, b in pairs],
    }


def _bigrams_found(rows: Sequence[Row], form: ChatFormat) -> dict[str, list[bool]]:
    wanted = [_ngrams(tokens, 2) for tokens in _tokens([row.target for row in rows])]

    def found(form: ChatFormat) -> list[bool]:
        sources = (read_chat(a, b, form).tokens.to_list() for a, b, _ in columns(rows))
        return _found(wanted, (_ngrams(tokens, 2) for chunk in sources for tokens in chunk))

    return {"whole": found(form.uncut()), "cut": found(form)}


def _found(items: Iterable[list[Any]], pools: Iterable[list[Any]]) -> list[bool]:
    """For all rows' items, whether each is in its own row's pool."""
    return [item in pool for row, pool in zip(items, map(set, pools), strict=True) for item in row]
