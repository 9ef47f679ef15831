"""The classifier that a run starts from: a new one, or one grown from an earlier model."""

import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np

from nli_layers.data.batches import chunks
from nli_layers.data.rows import Row
from nli_layers.data.splits import Splits
from nli_layers.data.vectors import WordPieces, read_word_vectors
from nli_layers.hub.encoders import Encoder
from nli_layers.tasks.pairs.classifier import PairClassifier
from nli_layers.tasks.pairs.labels import CONTRADICTION, NEUTRAL, NOT_ENTAILMENT, match_label
from nli_layers.tasks.pairs.network import backbone_of, embedding_of, logits_of
from nli_layers.text.languages import Languages
from nli_layers.text.tokenizers import split_words
from nli_layers.text.vocabulary import Vocabulary, count_tokens
from nli_layers.training.weights import quantize_like, transfer_weights

log = logging.getLogger(__name__)

# From the size of the vocabulary and the number of labels to an untrained model.
Build = Callable[[int, int], keras.Model]


@dataclasses.dataclass(frozen=True)
class Lexicon:
    """The tokens that a new model reads, and what is known of them before training.

    Attributes:
        tokenizer: A name for `make_tokenizer`.
        vectors: Pretrained embeddings, by id. The other tokens' start at random.
        encoder: A pretrained encoder, which brings its own embeddings.
    """

    vocabulary: Vocabulary
    tokenizer: str
    vectors: Mapping[int, np.ndarray] = dataclasses.field(default_factory=dict)
    encoder: Encoder | None = None

    @classmethod
    def of_embeddings(cls, source: str, vocabulary: Vocabulary | None) -> Self:
        """`source` is a pretrained encoder or, for a learned `vocabulary`, `random` or a file."""
        if vocabulary and source == "random":
            return cls(vocabulary, "words")
        if vocabulary:
            ids = {token: number for number, token in enumerate(vocabulary.tokens)}
            found = read_word_vectors(Path(source), ids)
            log.info("%s has %d of the %d words.", source, len(found), len(ids))
            return cls(vocabulary, "words", {ids[word]: vector for word, vector in found.items()})
        pieces = WordPieces.load(source)
        return cls(pieces.vocabulary, pieces.tokenizer, dict(enumerate(pieces.scaled())))

    @property
    def width(self) -> int | None:
        return next(map(len, self.vectors.values()), None)


def are_for_words(embeddings: str) -> bool:
    """Whether these embeddings need a vocabulary that is learned from the rows."""
    is_file = Path(embeddings).is_file() or embeddings.lower().endswith((".txt", ".vec", ".gz"))
    return embeddings == "random" or is_file


def count_words(rows: Sequence[Row]) -> Mapping[str, int]:
    return count_tokens(map(split_words, chunks([text for row in rows for text in row.texts])))


def new_classifier(
    lexicon: Lexicon, splits: Splits, build: Build, settings: dict[str, Any]
) -> PairClassifier:
    """`settings` say how the model was built, and are stored with it."""
    model = build(len(lexicon.vocabulary), len(splits.labels))
    known = {"labels": splits.labels, "tokenizer": lexicon.tokenizer}
    settings = known | settings | _languages(splits.train)
    embedding = embedding_of(model)
    if lexicon.encoder:
        lexicon.encoder.fill_backbone(backbone_of(model))
        settings["max_tokens"] = lexicon.encoder.max_tokens
    elif lexicon.vectors:
        table = embedding.embeddings.numpy()
        table[list(lexicon.vectors)] = list(lexicon.vectors.values())
        embedding.embeddings.assign(table)
        if settings["model"]["int8_embeddings"]:
            # In training as on disk, so that the stored model is exactly the trained one.
            embedding.quantize("int8")
    return PairClassifier(model, {"vocabulary": lexicon.vocabulary}, settings)


def grown_classifier(
    start: PairClassifier,
    splits: Splits,
    build: Build,
    vocabulary: Vocabulary,
    kept: Mapping[str, Any],
) -> PairClassifier:
    """`start`, with room for what is new in the training rows, and not calibrated for them.

    `kept` has settings of the model that take the place of its own.
    """
    changes = {
        "labels": splits.labels,
        "model": {**start.settings["model"], **kept},
        "temperature": 1.0,
        **_languages(splits.train, start.languages),
    }
    return _rebuilt(start, build, vocabulary, start.settings | changes)


def relabelled(start: PairClassifier, labels: list[str], build: Build) -> PairClassifier | None:
    """`start`, choosing among `labels`, if it knows them all."""
    if new := [label for label in labels if not _columns(label, start.labels)]:
        log.info("The starting model lacks %s, so it is not scored.", ", ".join(new))
        return None
    if labels == start.labels:
        return start
    return _rebuilt(start, build, start.vocabulary, start.settings | {"labels": labels})


def _rebuilt(
    start: PairClassifier, build: Build, vocabulary: Vocabulary, settings: dict[str, Any]
) -> PairClassifier:
    """With `start`'s weights for every token and label that it knows."""
    model = build(len(vocabulary), len(settings["labels"]))
    quantize_like(start.model, model)
    transfer_weights(start.model, model, skip=[logits_of(model)])
    old_weights, weights = logits_of(start.model).get_weights(), logits_of(model).get_weights()
    for column, label in enumerate(settings["labels"]):
        if columns := _columns(label, start.labels):
            for old, new in zip(old_weights, weights, strict=True):
                # Two labels' summed probability is near twice their geometric mean.
                shift = np.log(len(columns)) if new.ndim == 1 else 0
                new[..., column] = old[..., columns].mean(axis=-1) + shift
    logits_of(model).set_weights(weights)
    return PairClassifier(model, {"vocabulary": vocabulary}, settings)


def _columns(label: str, known: list[str]) -> list[int]:
    """Those of the `known` labels that make up `label`."""
    parts = [NEUTRAL, CONTRADICTION] if label == NOT_ENTAILMENT else []
    return sorted({known.index(x) for part in (label, *parts) if (x := match_label(part, known))})


def _languages(rows: Sequence[Row], start: Languages | None = None) -> dict[str, Any]:
    return Languages.learned([text for row in rows for text in row.texts], start).settings
