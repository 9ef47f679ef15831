"""How good summaries are. ROUGE and the competition's score run to 100, shares to 1."""

import collections
import dataclasses
import functools
import re
import statistics
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import regex
import tensorflow as tf
import tensorflow_text
from rouge_score import rouge_scorer, tokenizers

from nli_layers.data.batches import chunks, columns
from nli_layers.data.results import Result
from nli_layers.data.rows import Row
from nli_layers.evaluation.table import Table, percent
from nli_layers.tasks.summaries.chats import ChatFormat, read_chat, read_turns
from nli_layers.tasks.summaries.extraction import attributed_question
from nli_layers.tasks.summaries.sentences import read_sentences
from nli_layers.tasks.summaries.speakers import ANSWERER, ASKER
from nli_layers.tasks.task import Metrics
from nli_layers.text.prose import collapse_spaces, split_prose

ROUGE_NAMES = {"rouge1": "rouge_1", "rouge2": "rouge_2", "rougeL": "rouge_l"}
REPEAT_SIZE = 4

BETA = 1.2

# A letter, with its accents, of a script that puts no spaces between words.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]"
_TOKEN = regex.compile(
    rf"(?=[\p{{L}}\p{{N}}]){_UNSPACED}\p{{M}}*|(?:(?!{_UNSPACED})[\p{{L}}\p{{N}}]\p{{M}}*)+"
)

LONGEST_TURN_CHARACTERS = 80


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


def competition_f(summaries: tf.RaggedTensor, references: tf.RaggedTensor) -> tf.Tensor:
    """The competition's score as a graph op: each row's ROUGE-L F over code points, from 0 to 1."""
    scores = tensorflow_text.metrics.rouge_l(summaries, references, 1 / (1 + BETA**2)).f_measure
    # An empty text has no precision or no recall.
    return tf.where(scores > 0, scores, 0.0)


class RougeTokenizer(tokenizers.Tokenizer):
    """On ASCII text, rouge-score's stemming tokeniser. That one drops every other character."""

    def __init__(self) -> None:
        self._stemmed = functools.cache(tokenizers.DefaultTokenizer(use_stemmer=True).tokenize)

    def tokenize(self, text: str) -> list[str]:
        words = _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold())
        return [x for word in words for x in (self._stemmed(word) if word.isascii() else [word])]


def baseline_summaries(
    rows: Sequence[Row], form: ChatFormat, max_length: int
) -> dict[str, list[str]]:
    """Each rule's summary of each row, from the answerer's turns without tags or placeholders.

    Where the answerer said nothing, the rules quote the question, as the model does.
    """
    chats = []
    for question, answer, _ in columns(rows):
        quoted, _ = attributed_question(read_sentences(question, answer, form), max_length)
        marked = read_turns(answer, form.for_quoting()).marked
        for fallback, text in zip(quoted.numpy(), marked.numpy(), strict=True):
            turns = re.findall(f"{ANSWERER}([^{ANSWERER}{ASKER}]*)", text.decode())
            chats.append([fallback.decode()] if fallback else turns)
    return {
        "longest_turn": [max(t, key=len, default="")[:LONGEST_TURN_CHARACTERS] for t in chats],
        "three_longest_turns": [" ".join(_longest(turns, 3)) for turns in chats],
        "first_three_turns": [" ".join(turns[:3]) for turns in chats],
    }


def _longest(turns: Sequence[str], count: int) -> list[str]:
    """In the order in which they were said."""
    chosen = sorted(range(len(turns)), key=lambda turn: -len(turns[turn]))[:count]
    return [turns[turn] for turn in sorted(chosen)]
