"""Sentence-pair inference: assemble the layers, train, export.

Run it with `--help` for the command line, or call `train` or `classify`.
"""

if __name__ == "__main__":
    # Before the imports below, so that `--help` and a mistaken flag need not wait for Keras.
    from nli_apps import cli

    cli.snli()
    raise SystemExit

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import keras
from keras import layers

from nli_apps.commands import load_accurate_model
from nli_apps.flag_parsing import training_settings
from nli_apps.process import rare_collections, shown_on_stderr
from nli_apps.settings.schema import resolved
from nli_apps.settings.snli import (
    PRETRAINED_LEARNING_RATE,
    Architecture,
    PairReading,
    SnliSettings,
)
from nli_layers import (
    ConvPairEncoder,
    ESIMEnhance,
    LexicalMatch,
    MaskedBiAttention,
    MaskedPooling,
    TransformerEncoder,
)
from nli_layers.data.download import fetch
from nli_layers.data.records import Source
from nli_layers.data.results import Result
from nli_layers.data.rows import Row
from nli_layers.data.splits import Splits, gather_splits
from nli_layers.errors import InputError
from nli_layers.hub.encoders import (
    KerasPreset,
    build_cross_encoder,
    is_from_keras_hub,
    load_encoder,
    token_embedding,
)
from nli_layers.hub.family import BackboneDesign
from nli_layers.hub.models import ARCHITECTURE, build_classifier
from nli_layers.layers.alignment.masked_bi_attention import NAMED_SCALES
from nli_layers.tasks.pairs.classifier import PairClassifier
from nli_layers.tasks.pairs.objective import PairObjective
from nli_layers.tasks.pairs.reading import pair_reader, scored_pairs
from nli_layers.tasks.pairs.start import (
    Lexicon,
    are_for_words,
    count_words,
    grown_classifier,
    new_classifier,
    relabelled,
)
from nli_layers.tasks.pairs.training_data import read_training_pairs, with_labels
from nli_layers.tasks.pairs.zero_shot import DEFAULT_TEMPLATE
from nli_layers.tasks.run import Run, build_note, stored_design
from nli_layers.tasks.task import StrPath
from nli_layers.text.vocabulary import MARKERS, Vocabulary
from nli_layers.training.cluster import Cluster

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
    # A pretrained encoder's config, for `build_cross_encoder`.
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
        encoder = build_cross_encoder(design.backbone, vocabulary_size, name="encoder")
        token_embedding(encoder.backbone).trainable = not design.freeze_embeddings
        pair, bias = list(encoder(*ids)), None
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
    name = design.attention_scale
    scale = name if name in NAMED_SCALES else float(name)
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
    return Run(PairPlan(settings, build), cluster).train()


def classify(
    texts: Collection[Any],
    labels: Collection[Any],
    template: str = DEFAULT_TEMPLATE,
    multi_label: bool = False,
    threshold: float | None = None,
    *,
    model: StrPath | None = None,
) -> list[Result]:
    """Labels texts without training, as `PairClassifier.classify` does.

    Args:
        model: A folder or an `hf://` name, which each call loads. By default it is DeBERTa-v3-base,
            which downloads on first use and then stays loaded.
    """
    task = _accurate_model() if model is None else PairClassifier.load(resolved(model))
    return task.classify(texts, labels, template, multi_label, threshold)


_accurate_model = functools.cache(load_accurate_model)


class PairPlan:
    """What a run needs of this app. `Plan` explains the methods.

    Args:
        rows: To train on in place of the settings' files.
    """

    def __init__(
        self, settings: SnliSettings, build: Build = build_model, rows: Splits | None = None
    ) -> None:
        self.start = PairClassifier.load(settings.init_from) if settings.init_from else None
        encoder = self.start.settings["model"]["encoder"] if self.start else settings.encoder
        if encoder not in ENCODERS and "learning_rate" not in settings.given:
            settings = dataclasses.replace(settings, learning_rate=PRETRAINED_LEARNING_RATE)
        if not (rows or settings.train_data or settings.input):
            archive = fetch(str(settings.download_url), str(settings.download_sha256))
            settings = dataclasses.replace(settings, train_data=[archive])
        self.settings, self.note = settings, build_note(build, build_model)
        self.reader = pair_reader(**settings.values_in(PairReading))
        self._build, self._rows = build, rows

    def read_rows(self, labels: list[str] | None) -> Splits:
        settings, names = self.settings, self.settings.label_names
        if self._rows:
            return with_labels(self._rows, labels) if labels else self._rows
        start_labels = self.start.labels if self.start else []
        training, found = read_training_pairs(
            self.reader, settings.train_data, settings.teacher_data, labels or names, start_labels
        )
        read = functools.partial(scored_pairs, self.reader, labels=found, label_names=names)
        return gather_splits(training, found, read, settings)

    def cleaned(self, rows: list[Row]) -> list[Row]:
        return rows

    def learn_vocabularies(self, rows: Sequence[Row]) -> dict[str, Vocabulary]:
        settings = self.settings
        if self.start and self.start.settings["tokenizer"] == "words":
            known = self.start.vocabulary
        elif not self.start and settings.encoder in ENCODERS and are_for_words(settings.embeddings):
            known = Vocabulary(MARKERS)
        else:
            return {}
        counts = count_words(rows)
        return {"vocabulary": known.grown(counts, settings.min_count, settings.max_vocabulary)}

    def new_task(
        self, splits: Splits, vocabularies: Mapping[str, Vocabulary], kept: Mapping[str, Any]
    ) -> PairClassifier:
        learned = vocabularies.get("vocabulary")
        if start := self.start:
            vocabulary = learned or start.vocabulary
            return grown_classifier(start, splits, self._builder_like(start), vocabulary, kept)
        lexicon, design = new_design(self.settings, learned, kept.get("backbone"))
        design = dataclasses.replace(design, **kept)
        stored = {"model": dataclasses.asdict(design), **self.note}
        return new_classifier(lexicon, splits, functools.partial(self._build, design), stored)

    def model_like(self, task: PairClassifier) -> keras.Model:
        return self._builder_like(task)(len(task.vocabulary), len(task.labels))

    def objective(self, task: PairClassifier, model: keras.Model, splits: Splits) -> PairObjective:
        start = self.start and relabelled(self.start, splits.labels, self._builder_like(self.start))
        return PairObjective(task, model, start, splits, self.settings)

    def _builder_like(self, task: PairClassifier) -> Callable[[int, int], keras.Model]:
        """A function that builds `task`'s architecture for a vocabulary size and a label count."""
        model = task.settings["model"]
        if model["architecture"] == ARCHITECTURE and self._build is build_model:
            return functools.partial(build_classifier, BackboneDesign(**model["backbone"]))
        return functools.partial(self._build, stored_design(Design, task, self.note))


def new_design(
    settings: SnliSettings, vocabulary: Vocabulary | None, backbone: dict[str, Any] | None = None
) -> tuple[Lexicon, Design]:
    """A resumed run gives the `backbone` that it has stored, and keeps that kind of layers."""
    design = Design(**settings.values_in(Architecture), int8_embeddings=False, backbone=None)
    if settings.encoder in ENCODERS:
        lexicon = Lexicon.of_embeddings(settings.embeddings, vocabulary)
        width = lexicon.width or settings.embedding_width
        int8 = settings.freeze_embeddings and lexicon.tokenizer != "words"
        return lexicon, dataclasses.replace(design, embedding_width=width, int8_embeddings=int8)
    load = KerasPreset if backbone and is_from_keras_hub(backbone) else load_encoder
    encoder = load(settings.encoder, "encoder")
    if encoder.width % settings.attention_heads:
        raise InputError(f"`attention_heads` must divide the encoder's width, {encoder.width}.")
    if settings.encoder_layers > encoder.num_layers:
        raise InputError(f"`encoder_layers`: the encoder has only {encoder.num_layers}.")
    config = encoder.backbone_config(
        settings.encoder_layers or encoder.num_layers, settings.dropout
    )
    # Not the encoder's name, which may be a path on this machine.
    design = dataclasses.replace(design, encoder="pretrained", backbone=config)
    return Lexicon(encoder.vocabulary, encoder.tokenizer, encoder=encoder), design
