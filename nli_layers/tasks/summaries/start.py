"""The summariser that a run starts from: a new one, or one grown from an earlier model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from nli_layers.data.batches import chunks, columns
from nli_layers.data.pretrained import Pretrained
from nli_layers.data.rows import Row
from nli_layers.tasks.summaries.chats import ChatFormat, read_chat, read_turns
from nli_layers.tasks.summaries.parts import SENTENCE_SCORER
from nli_layers.tasks.summaries.summarizer import Summarizer
from nli_layers.text.languages import Languages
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
    settings = settings | _languages(rows, settings)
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
    settings = start.settings | _languages(rows, start.settings, start.languages)
    task = _untrained(start.vocabularies, rows, build, settings, limits)
    added = [] if start.parts.can_extract else [SENTENCE_SCORER]
    transfer_weights(start.model, task.model, added=added)
    return task


def build_for(vocabularies: Mapping[str, Vocabulary], build: Build) -> keras.Model:
    sizes = {name: len(vocabulary) for name, vocabulary in vocabularies.items()}
    return build(sizes["vocabulary"], sizes.get("source_vocabulary"))


def source_tokens(rows: Sequence[Row], form: ChatFormat) -> Iterator[tf.RaggedTensor]:
    return (read_chat(question, answer, form).tokens for question, answer, _ in columns(rows))


def summary_tokens(rows: Sequence[Row]) -> Iterator[tf.RaggedTensor]:
    return (split_prose(collapse_spaces(text)) for text in chunks([row.target for row in rows]))


def _languages(
    rows: Sequence[Row], settings: dict[str, Any], start: Languages | None = None
) -> dict[str, Any]:
    """Those of the chats, without their tags."""
    form = ChatFormat(**settings["text"]).for_quoting()
    texts = (read_turns(side, form).marked for chunk in columns(rows) for side in chunk[:2])
    said = [text.decode() for chunk in texts for text in chunk.numpy() if text]
    return Languages.learned(said, start).settings


def _untrained(
    start: Mapping[str, Vocabulary],
    rows: Sequence[Row],
    build: Build,
    settings: dict[str, Any],
    limits: VocabularyLimits,
) -> Summarizer:
    """Its vocabularies are `start`, with the tokens of `rows` added."""
    sources = count_tokens(source_tokens(rows, ChatFormat(**settings["text"])))
    targets = count_tokens(summary_tokens(rows))
    counts = {"vocabulary": targets, "source_vocabulary": sources}
    if "source_vocabulary" not in start:
        counts = {"vocabulary": sources + targets}
    vocabularies = {name: start[name].grown(counts[name], limits) for name in counts}
    return Summarizer(build_for(vocabularies, build), vocabularies, settings)
