"""The summariser that a run starts from: a new one, or one grown from an earlier model."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from nli_layers.data.batches import columns
from nli_layers.data.pretrained import Pretrained
from nli_layers.data.rows import Row
from nli_layers.tasks.summaries.chats import ChatFormat, Source, read_chat
from nli_layers.tasks.summaries.summarizer import Summarizer
from nli_layers.text.prose import collapse_spaces, split_prose
from nli_layers.text.vocabulary import MARKERS, Vocabulary, VocabularyLimits, count_tokens
from nli_layers.training.transfer import transfer_weights

# From the sizes of the vocabulary and of any separate source vocabulary to an untrained model.
Build = Callable[[int, int | None], keras.Model]


def new_summarizer(
    rows: Sequence[Row],
    build: Build,
    settings: dict[str, Any],
    limits: VocabularyLimits,
    embeddings: str,
    *,
    shared_vocabulary: bool,
) -> Summarizer:
    """`settings` are those to store. `embeddings` is `random` or a pretrained encoder."""
    names = ["vocabulary"] if shared_vocabulary else ["vocabulary", "source_vocabulary"]
    task = _untrained({name: Vocabulary(MARKERS) for name in names}, rows, build, settings, limits)
    if embeddings != "random":
        pretrained = Pretrained.load(embeddings, "embeddings")
        for name, layer in task.parts.embeddings.items():
            tokens = task.vocabularies[name].tokens
            layer.set_weights([pretrained.fitted_to(tokens, *layer.get_weights())])
    return task


def grown_summarizer(
    start: Summarizer, rows: Sequence[Row], build: Build, limits: VocabularyLimits
) -> Summarizer:
    """`start`, with room for the new tokens in `rows`."""
    task = _untrained(start.vocabularies, rows, build, start.settings, limits)
    transfer_weights(start.model, task.model)
    return task


def build_for(vocabularies: Mapping[str, Vocabulary], build: Build) -> keras.Model:
    sizes = {name: len(vocabulary) for name, vocabulary in vocabularies.items()}
    return build(sizes["vocabulary"], sizes.get("source_vocabulary"))


def tokenised(rows: Sequence[Row], form: ChatFormat) -> tuple[list[Source], list[tf.RaggedTensor]]:
    """The sources and the summaries, in chunks."""
    texts = list(columns(rows))
    sources = [read_chat(question, answer, form) for question, answer, _ in texts]
    return sources, [split_prose(collapse_spaces(summary)) for *_, summary in texts]


def _untrained(
    start: Mapping[str, Vocabulary],
    rows: Sequence[Row],
    build: Build,
    settings: dict[str, Any],
    limits: VocabularyLimits,
) -> Summarizer:
    """Its vocabularies are `start`, with the tokens of `rows` added."""
    chats, summaries = tokenised(rows, ChatFormat(**settings["text"]))
    sources, targets = count_tokens(chat.tokens for chat in chats), count_tokens(summaries)
    counts = {"vocabulary": targets, "source_vocabulary": sources}
    if "source_vocabulary" not in start:
        counts = {"vocabulary": sources + targets}
    vocabularies = {name: start[name].grown(counts[name], limits) for name in counts}
    return Summarizer(build_for(vocabularies, build), vocabularies, settings)
