"""Sentence-pair inference: assemble the layers, train, export.

Run it with `--help` for the command line, or call `train`.
"""

if __name__ == "__main__":
    # Before the imports below, so that `--help` and a mistaken flag need not wait for Keras.
    from nli_apps import cli

    cli.snli()
    raise SystemExit

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import keras
from keras import layers

from nli_apps.commands import App
from nli_apps.flag_parsing import training_settings
from nli_apps.garbage import rare_collections
from nli_apps.messages import shown_on_stderr
from nli_apps.settings.snli import PRETRAINED_LEARNING_RATE, Architecture, PairReading, SnliSettings
from nli_layers import (
    ConvPairEncoder,
    CrossEncoder,
    ESIMEnhance,
    LexicalMatch,
    MaskedBiAttention,
    MaskedPooling,
    TransformerEncoder,
)
from nli_layers.data.download import fetch
from nli_layers.data.pretrained import Pretrained
from nli_layers.data.records import Source
from nli_layers.data.splits import DataSettings, Splits
from nli_layers.errors import InputError
from nli_layers.tasks.building import build_note, stored_design
from nli_layers.tasks.pairs.classifier import PairClassifier
from nli_layers.tasks.pairs.hugging_face import BertDesign, build_bert, is_hugging_face
from nli_layers.tasks.pairs.inspection import pair_facts
from nli_layers.tasks.pairs.objective import PairObjective, PairTraining
from nli_layers.tasks.pairs.rows import csv_row, pair_reader
from nli_layers.tasks.pairs.start import Lexicon, grown_classifier, new_classifier, relabelled
from nli_layers.tasks.pairs.training_rows import read_pair_splits
from nli_layers.tasks.run import Run, RunSettings
from nli_layers.tasks.task import StrPath
from nli_layers.text.vocabulary import VocabularyLimits
from nli_layers.training.cluster import Cluster
from nli_layers.training.repeatable import seeded
from nli_layers.training.settings import TrainingSettings

TRANSFORMER_LAYERS = 2
# A Transformer's states start about as small as an LSTM's. At unit variance, Adam's first steps
# overshoot in the wide layer that follows, and the model ends up giving every pair one label.
TRANSFORMER_GAIN = 0.1

# The premise's tensor, and the hypothesis's.
Pair = list[Any]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Design(Architecture):
    """The model's settings, as its folder stores them."""

    # Whether a frozen word-piece table is turned into 8-bit integers, once it is built.
    int8_embeddings: bool
    # A pretrained encoder's Keras config.
    backbone: dict[str, Any] | None


Build = Callable[[Design, int, int], keras.Model]


def build_model(design: Design, vocabulary_size: int, label_count: int) -> keras.Model:
    """A model from `premise` and `hypothesis` ids, padded with zeros, to logits."""
    inputs = {x: keras.Input((None,), dtype="int32", name=x) for x in ("premise", "hypothesis")}
    read = convolutional if design.architecture == "convolutional" else encode_and_compare
    pooled = read(design, vocabulary_size, list(inputs.values()))
    hidden = layers.Dense(design.head_units, "relu", name="hidden")(pooled)
    hidden = layers.Dropout(design.head_dropout)(hidden)
    logits = layers.Dense(label_count, dtype="float32", name="logits")(hidden)
    return keras.Model(inputs, logits, name=design.architecture)


def convolutional(design: Design, vocabulary_size: int, ids: Pair) -> Any:
    """One vector for the pair, from blocks of convolutions and alignment."""
    encoder = ConvPairEncoder(
        new_embedding(design, vocabulary_size, mask_zero=False),
        design.units,
        design.blocks,
        num_heads=design.attention_heads,
        dropout=design.dropout,
        name="encoder",
    )
    return encoder(*ids, return_weights=True)[0]


def encode_and_compare(design: Design, vocabulary_size: int, ids: Pair) -> Any:
    """One vector for the pair, from an encoder and whatever `architecture` puts after it."""
    if design.backbone:
        backbone = keras.saving.deserialize_keras_object(design.backbone)
        backbone.token_embedding.trainable = not design.freeze_embeddings
        pair, bias = list(CrossEncoder(backbone, name="encoder")(*ids)), None
    else:
        pair, bias = embed(design, vocabulary_size, ids)
        pair = ENCODERS[design.encoder](design, pair)
        pair = both(layers.Dropout(design.dropout), pair)

    if design.architecture == "mean_pooling":
        pair = both(MaskedPooling(["mean"], name="pooling"), pair)
    elif design.architecture != "last_state":
        pair = both(MaskedPooling(name="pooling"), compare(design, pair, bias))
    return layers.Concatenate()(pair)


def new_embedding(design: Design, vocabulary_size: int, *, mask_zero: bool) -> layers.Embedding:
    return layers.Embedding(
        vocabulary_size,
        design.embedding_width,
        embeddings_initializer=keras.initializers.RandomNormal(stddev=0.1),
        mask_zero=mask_zero,
        trainable=not design.freeze_embeddings,
        dtype="float32",
        name="embedding",
    )


def embed(design: Design, vocabulary_size: int, ids: Pair) -> tuple[Pair, Any]:
    """Each token's vector, and any bias for the sentences' alignment."""
    embedding = new_embedding(design, vocabulary_size, mask_zero=True)
    pair, bias = both(embedding, ids), None
    if design.lexical_match:
        *pair, bias = LexicalMatch(name="lexical_match")(*pair)
    if design.embedding_projection:
        pair = both(layers.Dense(design.embedding_projection, name="embedding_projection"), pair)
        pair = both(layers.Dropout(design.dropout), pair)
    return pair, bias


def bilstm(design: Design, pair: Pair) -> Pair:
    lstm = layers.LSTM(design.units, return_sequences=design.architecture != "last_state")
    return both(layers.Bidirectional(lstm, name="encoder"), pair)


def transformer(design: Design, pair: Pair) -> Pair:
    pair = both(layers.Dense(2 * design.units, name="encoder_input"), pair)
    blocks = design.encoder_layers or TRANSFORMER_LAYERS
    encoder = TransformerEncoder(blocks, design.encoder_heads, design.dropout, name="encoder")
    encoder.build(pair[0].shape)
    encoder.norm.gamma.assign(encoder.norm.gamma * TRANSFORMER_GAIN)
    return both(encoder, pair)


# Each reads the two sentences separately. Any other name is a pretrained encoder's.
ENCODERS = {"bilstm": bilstm, "transformer": transformer}


def compare(design: Design, pair: Pair, bias: Any) -> Pair:
    """Each token beside what the other sentence says about it."""
    named_scale = design.attention_scale in ("inverse_sqrt", "learned")
    scale = design.attention_scale if named_scale else float(design.attention_scale)
    attention = MaskedBiAttention(scale, design.attention_heads, name="attention")
    aligned = attention(*pair, bias=bias, return_weights=True)[:2]
    enhance = ESIMEnhance(design.enhance_terms, name="enhance")
    pair = [enhance(*sides) for sides in zip(pair, aligned, strict=True)]
    if design.architecture == "esim":
        pair = both(layers.Dense(design.units, "relu", name="projection"), pair)
        pair = both(layers.Dropout(design.dropout), pair)
        lstm = layers.LSTM(design.units, return_sequences=True)
        pair = both(layers.Bidirectional(lstm, name="composer"), pair)
    return pair


def both(layer: layers.Layer, pair: Pair) -> Pair:
    return [layer(side) for side in pair]


@shown_on_stderr()
@rare_collections()
def train(
    train_data: Source | list[Source] | None = None,
    *,
    flagfile: StrPath | None = None,
    build: Build = build_model,
    **keywords: Any,
) -> PairClassifier:
    """Trains or resumes a run, reports on its best model, exports that and returns it.

    Args:
        train_data: `(premise, hypothesis, label)` tuples, dictionaries, a DataFrame or a path;
            or a list of several of those.
        flagfile: Settings to start from.
        build: Takes the place of `build_model`. Its layers must include an `embedding` and
            the `logits`.
        keywords: Any other setting, by its flag's name.
    """
    settings = training_settings(SnliSettings, flagfile, keywords | {"train_data": train_data})
    cluster = Cluster.find()  # Before any op runs.
    start = PairClassifier.load(settings.init_from) if settings.init_from else None
    settings = with_default_rate(settings, start)
    run = Run(settings.pick(RunSettings), settings.pick(TrainingSettings), cluster)
    settings = as_started(settings, run)
    splits = read_splits(settings, run, start)
    with run.claimed(settings.identity | build_note(build, build_model), settings.implied, splits):
        objective = new_objective(settings, run, splits, start, build)
        classifier, progress = run.fit(objective, splits)
        metrics = run.report(classifier, splits, progress)
        run.export(classifier, objective)
        run.finish(metrics)
    return classifier


def with_default_rate(settings: SnliSettings, start: PairClassifier | None) -> SnliSettings:
    encoder = start.settings["model"]["encoder"] if start else settings.encoder
    if encoder in ENCODERS or "learning_rate" in settings.given:
        return settings
    return dataclasses.replace(settings, learning_rate=PRETRAINED_LEARNING_RATE)


def as_started(settings: SnliSettings, run: Run) -> SnliSettings:
    """A stored run that knows no `long_premise` goes on reading premises from their start."""
    if not run.predates("long_premise") or "long_premise" in settings.given:
        return settings
    return dataclasses.replace(settings, long_premise=0)


def read_splits(settings: SnliSettings, run: Run, start: PairClassifier | None) -> Splits:
    url, sha256 = str(settings.download_url), str(settings.download_sha256)
    return read_pair_splits(
        APP.reader_for(settings),
        settings.pick(DataSettings, train_data=settings.train_data or [fetch(url, sha256)]),
        settings.teacher_data,
        settings.label_names,
        start.labels if start else [],
        run.format_version,
    )


def new_objective(
    settings: SnliSettings,
    run: Run,
    splits: Splits,
    start: PairClassifier | None,
    build: Build = build_model,
) -> PairObjective:
    """An untrained classifier, or one grown from `start`, with what the run needs to train it."""
    limits, note = settings.pick(VocabularyLimits), build_note(build, build_model)
    if start and run.format_version < 3 and is_hugging_face(str(settings.init_from)):
        # Such a stored run goes on reading as much of a premise as it did.
        stored = start.settings | {"model": start.settings["model"] | {"long_premise": 1000}}
        start = PairClassifier(start.model, start.vocabularies, stored)
    with seeded(settings.seed):
        if start:
            sized = _rebuilder(start, build)
            task = grown_classifier(start, splits, sized, limits)
        else:
            lexicon, design = _new_design(settings, splits, limits)
            sized = functools.partial(build, design)
            stored = {"model": dataclasses.asdict(design), **note}
            task = new_classifier(lexicon, splits, sized, stored)
        model = run.training_copy(task.model, lambda: sized(len(task.vocabulary), len(task.labels)))
        kept = relabelled(start, splits.labels, sized) if start else None
    return PairObjective(task, model, kept, splits, settings.pick(PairTraining))


def _rebuilder(start: PairClassifier, build: Build) -> Callable[[int, int], keras.Model]:
    """What builds `start`'s like for a vocabulary's size and a number of labels."""
    if "bert" in start.settings["model"] and build is build_model:
        return functools.partial(build_bert, BertDesign(**start.settings["model"]["bert"]))
    return functools.partial(build, stored_design(Design, start, build_note(build, build_model)))


def _new_design(
    settings: SnliSettings, splits: Splits, limits: VocabularyLimits
) -> tuple[Lexicon, Design]:
    if settings.encoder in ENCODERS:
        lexicon = Lexicon.of_embeddings(settings.embeddings, splits.train, limits)
        width = lexicon.width or settings.embedding_width
        int8 = settings.freeze_embeddings and lexicon.tokenizer != "words"
        return lexicon, settings.pick(
            Design, embedding_width=width, int8_embeddings=int8, backbone=None
        )
    pretrained = Pretrained.load(settings.encoder, "encoder")
    if (width := pretrained.backbone.hidden_dim) % settings.attention_heads:
        raise InputError(f"`attention_heads` must divide the encoder's width, {width}.")
    backbone = pretrained.config(settings.encoder_layers, settings.dropout)
    # Not the encoder's name, which may be a path on this machine.
    design = settings.pick(Design, encoder="pretrained", int8_embeddings=False, backbone=backbone)
    return Lexicon.of_encoder(pretrained), design


APP = App(
    load=lambda settings: PairClassifier.load(settings.model),
    reading=PairReading,
    reader=pair_reader,
    facts=lambda task, rows, own: pair_facts(task, rows, own.label_names, own.max_train_tokens),
    csv_row=lambda task, _, result: csv_row(result, task.labels),
)
