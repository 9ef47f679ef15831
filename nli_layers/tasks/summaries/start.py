"""The summariser that a run starts from: a new one, or one grown from an earlier model."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras

from nli_layers.data.batches import columns
from nli_layers.data.rows import Row
from nli_layers.data.vectors import WordPieces
from nli_layers.tasks.summaries.chats import ChatFormat, read_chat, read_turns
from nli_layers.tasks.summaries.generator import SENTENCE_SCORER
from nli_layers.tasks.summaries.reading import summary_tokens
from nli_layers.tasks.summaries.summarizer import Summarizer
from nli_layers.text.languages import Languages
from nli_layers.text.vocabulary import Vocabulary, count_tokens
from nli_layers.training.weights import transfer_weights

# From the sizes of the vocabulary and of any separate source vocabulary to an untrained model.
Build = Callable[[int, int | None], keras.Model]


def count_chat_tokens(
    rows: Sequence[Row], form: ChatFormat, *, shared: bool
) -> dict[str, Counter[str]]:
    """For each vocabulary, by its name, how often the rows have each token."""
    chats = (read_chat(question, answer, form).tokens for question, answer, _ in columns(rows))
    sources, targets = count_tokens(chats), count_tokens(summary_tokens(rows))
    if shared:
        return {"vocabulary": sources + targets}
    return {"vocabulary": targets, "source_vocabulary": sources}


def new_summarizer(
    rows: Sequence[Row],
    vocabularies: Mapping[str, Vocabulary],
    build: Build,
    settings: dict[str, Any],
    embeddings: str,
) -> Summarizer:
    """`settings` are those to store. `embeddings` is `random` or a pretrained encoder."""
    model = build_for(vocabularies, build)
    task = Summarizer(model, vocabularies, settings | _languages(rows, settings))
    if embeddings != "random":
        pretrained = WordPieces.load(embeddings)
        for name, layer in task.parts.embeddings.items():
            tokens = task.vocabularies[name].tokens
            layer.set_weights([pretrained.fitted_to(tokens, *layer.get_weights())])
    return task


def grown_summarizer(
    start: Summarizer, rows: Sequence[Row], vocabularies: Mapping[str, Vocabulary], build: Build
) -> Summarizer:
    """`start`, with room for the new tokens of `vocabularies`."""
    settings = start.settings | _languages(rows, start.settings, start.languages)
    task = Summarizer(build_for(vocabularies, build), vocabularies, settings)
    added = [] if start.parts.can_extract else [SENTENCE_SCORER]
    transfer_weights(start.model, task.model, added=added)
    return task


def build_for(vocabularies: Mapping[str, Vocabulary], build: Build) -> keras.Model:
    sizes = {name: len(vocabulary) for name, vocabulary in vocabularies.items()}
    return build(sizes["vocabulary"], sizes.get("source_vocabulary"))


def _languages(
    rows: Sequence[Row], settings: dict[str, Any], start: Languages | None = None
) -> dict[str, Any]:
    """Those of the chats, without their tags."""
    form = ChatFormat(**settings["text"]).for_quoting()
    texts = (read_turns(side, form).marked for chunk in columns(rows) for side in chunk[:2])
    said = [text.decode() for chunk in texts for text in chunk.numpy() if text]
    return Languages.learned(said, start).settings
