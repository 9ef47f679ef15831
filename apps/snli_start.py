"""The classifier that a run starts from: new, pretrained, or grown from an earlier one."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nli_apps.command_line import Options
from nli_apps.snli_model import OWN_ENCODERS, Architecture, build_model
from nli_layers.data.batches import chunks
from nli_layers.data.embeddings import read_word_vectors
from nli_layers.data.labels import CONTRADICTION, NEUTRAL, NOT_ENTAILMENT, match_label
from nli_layers.data.pretrained import Pretrained
from nli_layers.data.rows import Row
from nli_layers.errors import InputError
from nli_layers.tasks import PairClassifier
from nli_layers.text.scripts import SCRIPTS, trained_scripts
from nli_layers.text.sentences import split_words
from nli_layers.text.vocabulary import MARKERS, Vocabulary, count_tokens
from nli_layers.training.settings import settings_from
from nli_layers.training.transfer import transfer_weights

log = logging.getLogger(__name__)


def new_classifier(options: Options, rows: Sequence[Row], labels: list[str]) -> PairClassifier:
    if options.encoder not in OWN_ENCODERS:
        return _on_pretrained_encoder(options, labels, _scripts(rows))
    source, width, tokenizer = options.embeddings, options.embedding_width, "words"
    vectors: dict[int, np.ndarray] = {}
    if source == "random":
        vocabulary = _grown(options, Vocabulary(MARKERS), rows)
    elif Path(source).is_file() or source.lower().endswith((".txt", ".vec", ".gz")):
        vocabulary = _grown(options, Vocabulary(MARKERS), rows)
        ids = {token: number for number, token in enumerate(vocabulary.tokens)}
        found, width = read_word_vectors(Path(source), ids)
        vectors = {ids[word]: vector for word, vector in found.items()}
        log.info("%s has %d of the %d words.", source, len(vectors), len(ids))
    else:
        hint = "--embeddings also takes a folder with a copy of it, or `random`."
        pretrained = Pretrained.load(source, hint)
        vocabulary, tokenizer = Vocabulary(pretrained.tokens), pretrained.tokenizer
        vectors = dict(enumerate(pretrained.table()))
        width = len(vectors[0])
    int8 = options.freeze_embeddings and tokenizer != "words"
    design = settings_from(vars(options), Architecture, embedding_width=width, int8_embeddings=int8)
    return PairClassifier(
        build_model(design, len(vocabulary), len(labels), vectors),
        {"vocabulary": vocabulary},
        {
            "labels": labels,
            "tokenizer": tokenizer,
            "scripts": _scripts(rows),
            "model": dataclasses.asdict(design),
        },
    )


def grown_classifier(
    options: Options, rows: Sequence[Row], labels: list[str], start: PairClassifier
) -> PairClassifier:
    """`start`, with room for what is new in `rows`, and not yet calibrated for them."""
    learned = start.settings["tokenizer"] == "words"
    vocabulary = _grown(options, start.vocabulary, rows) if learned else start.vocabulary
    scripts = {*start.scripts, *_scripts(rows)}
    fitted = {"temperature": 1.0, "scripts": [name for name in SCRIPTS if name in scripts]}
    return _rebuilt(start, vocabulary, start.settings | fitted | {"labels": labels})


def relabelled(start: PairClassifier, labels: list[str]) -> PairClassifier | None:
    """`start`, choosing among `labels`, if it knows them all."""
    if new := [label for label in labels if not _columns(label, start.labels)]:
        log.info("The starting model lacks %s, so it is not scored.", ", ".join(new))
        return None
    if labels == start.labels:
        return start
    return _rebuilt(start, start.vocabulary, start.settings | {"labels": labels})


def _rebuilt(
    start: PairClassifier, vocabulary: Vocabulary, settings: dict[str, Any]
) -> PairClassifier:
    """With `start`'s weights for every token and label that it knows."""
    labels = settings["labels"]
    model = build_model(Architecture(**settings["model"]), len(vocabulary), len(labels))
    transfer_weights(start.model, model, skip=["logits"])
    old_kernel, old_bias = start.model.get_layer("logits").get_weights()
    kernel, bias = model.get_layer("logits").get_weights()
    for column, label in enumerate(labels):
        if old := _columns(label, start.labels):
            # Two labels' summed probability is near twice their geometric mean.
            kernel[:, column] = old_kernel[:, old].mean(axis=1)
            bias[column] = old_bias[old].mean() + np.log(len(old))
    model.get_layer("logits").set_weights([kernel, bias])
    return PairClassifier(model, {"vocabulary": vocabulary}, settings)


def _columns(label: str, known: list[str]) -> list[int]:
    """Those of the `known` labels that make up `label`."""
    parts = [NEUTRAL, CONTRADICTION] if label == NOT_ENTAILMENT else []
    return sorted({known.index(x) for part in (label, *parts) if (x := match_label(part, known))})


def _scripts(rows: Sequence[Row]) -> list[str]:
    return trained_scripts(text for row in rows for text in row.texts)


def _on_pretrained_encoder(
    options: Options, labels: list[str], scripts: list[str]
) -> PairClassifier:
    hint = "--encoder also takes a folder with a copy of it, `bilstm` or `transformer`."
    pretrained = Pretrained.load(options.encoder, hint)
    width = pretrained.backbone.hidden_dim
    if width % options.attention_heads:
        raise InputError(f"--attention_heads must divide the encoder's width, {width}.")
    backbone = pretrained.config(options.encoder_layers, options.dropout)
    # Not its name, which may be a path on this machine.
    design = settings_from(vars(options), Architecture, encoder="pretrained", backbone=backbone)
    model = build_model(design, len(pretrained.tokens), len(labels))
    transfer_weights(pretrained.backbone, model.get_layer("encoder").backbone)
    settings = {
        "labels": labels,
        "tokenizer": pretrained.tokenizer,
        "scripts": scripts,
        # Both sentences and three markers must fit.
        "max_tokens": (pretrained.backbone.max_sequence_length - 3) // 2,
        "model": dataclasses.asdict(design),
    }
    return PairClassifier(model, {"vocabulary": Vocabulary(pretrained.tokens)}, settings)


def _grown(options: Options, vocabulary: Vocabulary, rows: Sequence[Row]) -> Vocabulary:
    counts = count_tokens(map(split_words, chunks([text for row in rows for text in row.texts])))
    return vocabulary.grown(counts, options.min_count, options.max_vocabulary)
