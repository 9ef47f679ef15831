"""Question-and-answer summarisation: assemble the layers, train, export.

Run it with `--help` for the command line, or call `train`.
"""

if __name__ == "__main__":
    # Before the imports below, so that `--help` and a mistaken flag need not wait for Keras.
    from nli_apps import cli

    cli.autosum()
    raise SystemExit

import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
from keras import layers

from nli_apps.flag_parsing import training_settings
from nli_apps.process import rare_collections, shown_on_stderr
from nli_apps.settings.autosum import (
    DECODING_SECTIONS,
    Architecture,
    AutosumSettings,
    ChatReading,
    ChatText,
)
from nli_layers import (
    BahdanauAttention,
    MaskedPooling,
    RecurrentDecoder,
    TransformerDecoder,
    TransformerEncoder,
)
from nli_layers.data.records import Source
from nli_layers.data.rows import Row
from nli_layers.data.splits import Splits, gather_splits
from nli_layers.tasks.run import Run, build_note, stored_design
from nli_layers.tasks.summaries.chats import ChatFormat
from nli_layers.tasks.summaries.objective import SummaryObjective, with_plain_summaries
from nli_layers.tasks.summaries.reading import chat_reader, labelled_chats
from nli_layers.tasks.summaries.sentence_scorer import with_sentence_scorer
from nli_layers.tasks.summaries.speakers import ROLE_COUNT
from nli_layers.tasks.summaries.start import (
    build_for,
    count_chat_tokens,
    grown_summarizer,
    new_summarizer,
)
from nli_layers.tasks.summaries.summarizer import Summarizer, may_quote
from nli_layers.tasks.task import StrPath
from nli_layers.text.vocabulary import MARKERS, Vocabulary
from nli_layers.training.cluster import Cluster

log = logging.getLogger(__name__)

RECURRENT_LAYERS = {"gru": layers.GRU, "lstm": layers.LSTM}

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
        sizes = design.layers, design.heads, design.dropout, design.kernel_size
        memory = TransformerEncoder(*sizes, name="memory")(x)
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
    return Run(SummaryPlan(settings, build), cluster).train()


class SummaryPlan:
    """What a run needs of this app. `Plan` explains the methods."""

    def __init__(self, settings: AutosumSettings, build: Build = build_model) -> None:
        self.settings, self.note, self._build = settings, build_note(build, build_model), build
        self.reader = chat_reader(**settings.values_in(ChatReading))
        self.start = starting_model(settings.init_from, settings) if settings.init_from else None
        own = ChatFormat(**settings.values_in(ChatText), speaker_roles=settings.speaker_roles)
        self.format = self.start.format if self.start else own

    def read_rows(self, labels: list[str] | None) -> Splits:
        settings, reader = self.settings, self.reader
        quotes = may_quote(settings.decoding, settings.candidates)
        quotes = quotes or bool(self.start and self.start.quotes)
        # A run that skips no row has accepted all of its own when it began.
        is_accepted = labels is not None and not settings.skip_bad_rows

        def read(source: Source, split: str) -> list[Row]:
            if is_accepted and split != "test":
                return list(reader.labelled(source, split))
            return list(labelled_chats(reader, source, split, self.format, quotes=quotes))

        training = [read(source, "train") for source in settings.train_data]
        if not any(row.texts[0] for rows in training for row in rows):
            log.info(
                "No row has a question. If a column holds one, name it with `question_column`."
            )
        return gather_splits(training, [], read, settings)

    def cleaned(self, rows: list[Row]) -> list[Row]:
        return with_plain_summaries(rows) if self.settings.drop_pleasantries else rows

    def learn_vocabularies(self, rows: Sequence[Row]) -> dict[str, Vocabulary]:
        settings, known = self.settings, self.start.vocabularies if self.start else {}
        shared = len(known) == 1 if known else settings.shared_vocabulary
        limits = settings.min_count, settings.max_vocabulary
        return {
            name: known.get(name, Vocabulary(MARKERS)).grown(counts, *limits)
            for name, counts in count_chat_tokens(rows, self.format, shared=shared).items()
        }

    def new_task(
        self, splits: Splits, vocabularies: Mapping[str, Vocabulary], kept: Mapping[str, Any]
    ) -> Summarizer:
        settings = self.settings
        if start := self.start:
            extracts = settings.overrides.get("decoding") == "extract"
            design = stored_design(Architecture, start, self.note)
            build = self._builder(design, extracts=extracts or start.parts.can_extract)
            task = grown_summarizer(start, splits.train, vocabularies, build)
            return task.changed(**settings.overrides)
        stored = {
            "model": {**settings.values_in(Architecture), **kept},
            "text": dataclasses.asdict(self.format),
            "decoding": settings.values_in(*DECODING_SECTIONS),
        }
        design = Architecture(**stored["model"])
        build = self._builder(design, extracts=settings.decoding == "extract")
        return new_summarizer(
            splits.train, vocabularies, build, stored | self.note, settings.embeddings
        )

    def model_like(self, task: Summarizer) -> keras.Model:
        design = stored_design(Architecture, task, self.note)
        return build_for(task.vocabularies, self._builder(design, extracts=task.parts.can_extract))

    def objective(self, task: Summarizer, model: keras.Model, splits: Splits) -> SummaryObjective:
        return SummaryObjective(task, model, self.start, splits, self.settings)

    def _builder(
        self, design: Architecture, *, extracts: bool
    ) -> Callable[[int, int | None], keras.Model]:
        def build(target_size: int, source_size: int | None) -> keras.Model:
            model = self._build(design, target_size, source_size)
            return with_sentence_scorer(model) if extracts else model

        return build


def starting_model(folder: str, settings: AutosumSettings) -> Summarizer:
    """One that has yet to learn to extract keeps its own decoding, and is scored by that."""
    task, changes = Summarizer.load(folder), settings.overrides
    if changes.get("decoding") == "extract" and not task.parts.can_extract:
        del changes["decoding"]
    return task.changed(**changes) if changes else task
