"""Question-and-answer summarisation: assemble the layers, train, export.

Run it with `--help` for the command line, or call `train`.
"""

if __name__ == "__main__":
    # Before the imports below, so that `--help` and a mistaken flag need not wait for Keras.
    from nli_apps import cli

    cli.autosum()
    raise SystemExit

import dataclasses
from collections.abc import Callable
from typing import Any

import keras
from keras import layers

from nli_apps.commands import App
from nli_apps.flag_parsing import training_settings
from nli_apps.garbage import rare_collections
from nli_apps.messages import shown_on_stderr
from nli_apps.settings.autosum import Architecture, AutosumSettings, ChatReading
from nli_layers import (
    BahdanauAttention,
    MaskedPooling,
    RecurrentDecoder,
    TransformerDecoder,
    TransformerEncoder,
)
from nli_layers.data.records import Source
from nli_layers.data.splits import DataSettings, Splits
from nli_layers.tasks.building import build_note, stored_design
from nli_layers.tasks.run import Run, RunSettings
from nli_layers.tasks.summaries.chats import ChatFormat
from nli_layers.tasks.summaries.inspection import chat_facts
from nli_layers.tasks.summaries.objective import SummaryObjective, SummaryTraining
from nli_layers.tasks.summaries.roles import ROLE_COUNT
from nli_layers.tasks.summaries.rows import chat_reader, read_chat_splits, submission_row
from nli_layers.tasks.summaries.sentence_scorer import with_sentence_scorer
from nli_layers.tasks.summaries.start import build_for, grown_summarizer, new_summarizer
from nli_layers.tasks.summaries.summarizer import Decoding, Reranking, Summarizer
from nli_layers.tasks.task import StrPath
from nli_layers.text.vocabulary import VocabularyLimits
from nli_layers.training.cluster import Cluster
from nli_layers.training.repeatable import seeded
from nli_layers.training.settings import TrainingSettings

RECURRENT_LAYERS = {"gru": layers.GRU, "lstm": layers.LSTM}
# The groups of settings that a model folder stores.
STORED = {"model": Architecture, "text": ChatFormat, "decoding": Decoding, "reranking": Reranking}

Build = Callable[[Architecture, int, int | None], keras.Model]


def build_model(design: Architecture, target_size: int, source_size: int | None) -> keras.Model:
    """A model from ids, padded with zeros, to the log-probabilities of each next token.

    Its inputs are `source` and `roles` for the encoder; `source_ids`, the source as the decoder
    numbers it; and `previous_ids`. Without a `source_size`, both sides share one embedding.
    """
    names = ["source", "source_ids", "previous_ids", *(["roles"] if design.speaker_roles else [])]
    inputs = {name: keras.Input((None,), dtype="int32", name=name) for name in names}

    def table(size: int, name: str) -> layers.Embedding:
        start = keras.initializers.RandomNormal(stddev=0.1)
        return layers.Embedding(size, design.embedding_width, start, mask_zero=True, name=name)

    embedding = table(target_size, "embedding")
    x = (table(source_size, "source_embedding") if source_size else embedding)(inputs["source"])
    if design.speaker_roles:
        x = layers.Add()([x, table(ROLE_COUNT, "role_embedding")(inputs["roles"])])

    shared = {
        "embedding": embedding,
        "pointer": design.pointer,
        "tie_weights": design.tie_weights,
        "dropout": design.dropout,
        "name": "decoder",
    }
    if design.architecture == "transformer":
        memory = TransformerEncoder(design.layers, design.heads, design.dropout, name="memory")(x)
        summary = MaskedPooling(["mean"], name="summary")(memory)
        decoder = TransformerDecoder(num_layers=design.layers, num_heads=design.heads, **shared)
    else:
        memory, summary = recurrent_encoder(design, x)
        decoder = RecurrentDecoder(
            units=design.units,
            cell=design.architecture,
            attention=additive_attention(design) if design.attention else None,
            attend_first=design.attend_first,
            **shared,
        )
    log_probs, _ = decoder(inputs["previous_ids"], memory, inputs["source_ids"], summary)
    return keras.Model(inputs, log_probs, name=design.architecture)


def recurrent_encoder(design: Architecture, x: Any) -> tuple[Any, Any]:
    """Every position's states, and the two directions' last ones."""
    kind = RECURRENT_LAYERS[design.architecture]
    rnn = kind(design.units, return_sequences=True, return_state=True)
    memory, *states = layers.Bidirectional(rnn, name="encoder")(layers.Dropout(design.dropout)(x))
    last = [states[0], states[len(states) // 2]]  # An LSTM gives its cell states too.
    memory = layers.Dropout(design.dropout, name="memory")(memory)
    return memory, layers.Concatenate(name="summary")(last)


def additive_attention(design: Architecture) -> BahdanauAttention:
    return BahdanauAttention(
        design.attention_units, design.coverage, design.follow_copies, design.attention_dropout
    )


@shown_on_stderr()
@rare_collections()
def train(
    train_data: Source | list[Source] | None = None,
    *,
    flagfile: StrPath | None = None,
    build: Build = build_model,
    **keywords: Any,
) -> Summarizer:
    """Trains or resumes a run, reports on its best model, exports that and returns it.

    Args:
        train_data: `(question, answer, summary)` tuples, dictionaries, a DataFrame or a path;
            or a list of several of those.
        flagfile: Settings to start from.
        build: Takes the place of `build_model`. Its layers must include the `memory`, the
            `summary` and a `decoder`.
        keywords: Any other setting, by its flag's name.
    """
    settings = training_settings(AutosumSettings, flagfile, keywords | {"train_data": train_data})
    cluster = Cluster.find()  # Before any op runs.
    run = Run(settings.pick(RunSettings), settings.pick(TrainingSettings), cluster)
    settings = as_started(settings, run)
    start = starting_model(settings.init_from, settings) if settings.init_from else None
    splits = read_splits(settings, run, start)
    with run.claimed(settings.identity | build_note(build, build_model), settings.implied, splits):
        objective = new_objective(settings, run, splits, start, build)
        summarizer, progress = run.fit(objective, splits)
        metrics = run.report(summarizer, splits, progress)
        run.export(summarizer, objective)
        run.finish(metrics)
    return summarizer


def as_started(settings: AutosumSettings, run: Run) -> AutosumSettings:
    """A stored run that knows no `chat_rules` goes on under the first."""
    if not run.predates("chat_rules") or "chat_rules" in settings.given:
        return settings
    return dataclasses.replace(settings, chat_rules=1, given=settings.given | {"chat_rules"})


def load(folder: str, settings: AutosumSettings) -> Summarizer:
    task = Summarizer.load(folder)
    return task.changed(**settings.overrides) if settings.overrides else task


def starting_model(folder: str, settings: AutosumSettings) -> Summarizer:
    """One that has yet to learn to extract keeps its own decoding, and is scored by that."""
    task, changes = Summarizer.load(folder), settings.overrides
    if changes.get("decoding") == "extract" and not task.parts.can_extract:
        changes = {"chat_rules": 2} | changes | {"decoding": task.reranking.decoding}
    return task.changed(**changes) if changes else task


def read_splits(settings: AutosumSettings, run: Run, start: Summarizer | None) -> Splits:
    return read_chat_splits(
        APP.reader_for(settings),
        settings.pick(DataSettings),
        run.format_version,
        start.format if start else settings.pick(ChatFormat),
        settings.chat_rules,
        quotes=settings.pick(Reranking).quotes or (start is not None and start.quotes),
        drop_pleasantries=settings.drop_pleasantries,
    )


def new_objective(
    settings: AutosumSettings,
    run: Run,
    splits: Splits,
    start: Summarizer | None,
    build: Build = build_model,
) -> SummaryObjective:
    """An untrained summariser, or one grown from `start`, with what the run needs to train it."""
    limits, note = settings.pick(VocabularyLimits), build_note(build, build_model)
    design = stored_design(Architecture, start, note) if start else settings.pick(Architecture)
    decoding = settings.overrides.get("decoding") if start else settings.decoding

    def sized(target_size: int, source_size: int | None) -> keras.Model:
        model = build(design, target_size, source_size)
        extracts = decoding == "extract" or (start and start.parts.can_extract)
        return with_sentence_scorer(model) if extracts else model

    with seeded(settings.seed):
        if start:
            task = grown_summarizer(start, splits.train, sized, limits)
            task = task.changed(decoding="extract") if decoding == "extract" else task
        else:
            stored = {group: settings.values_for(kind) for group, kind in STORED.items()}
            task = new_summarizer(
                splits.train,
                sized,
                {**stored, **note},
                limits,
                settings.embeddings,
                shared_vocabulary=settings.shared_vocabulary,
            )
        model = run.training_copy(task.model, lambda: build_for(task.vocabularies, sized))
    return SummaryObjective(task, model, start, splits, settings.pick(SummaryTraining))


APP = App(
    load=lambda settings: load(settings.model, settings),
    reading=ChatReading,
    reader=chat_reader,
    facts=lambda task, rows, _: chat_facts(task, rows),
    csv_row=lambda _, number, result: submission_row(number, result),
)
