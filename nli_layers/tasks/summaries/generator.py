"""The seq2seq model of a summariser: how it numbers a chat's tokens, and how it writes."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from nli_layers.data.batches import Tensors
from nli_layers.devices.faster_layers import with_device_layers
from nli_layers.errors import InputError
from nli_layers.layers.decoders.decoder import Decoder, Encoded
from nli_layers.layers.masking import IMPOSSIBLE
from nli_layers.layers.search.beam_search_decoder import BeamSearchDecoder
from nli_layers.tasks.summaries.chats import ChatFormat, ChatTokens, read_chat
from nli_layers.tasks.summaries.sentences import Sentences
from nli_layers.tasks.task import has_layer, named_layer
from nli_layers.text.prose import join_prose, split_prose
from nli_layers.text.ragged import row_ids
from nli_layers.text.vocabulary import Vocabulary, between_markers

SENTENCE_SCORER = "sentence_scorer"
# The stored settings that are arguments of `BeamSearchDecoder`.
SEARCH_OPTIONS = (
    *("beam_width", "max_length", "min_length", "length_penalty", "length_form"),
    *("coverage_penalty", "no_repeat_ngram"),
)


class Parts:
    """Those of a summariser's model, found by the names of its layers."""

    def __init__(self, model: keras.Model) -> None:
        self.decoder: Decoder = named_layer(model, "decoder")
        # By the name of the vocabulary that each is for.
        self.embeddings = {"vocabulary": self.decoder.embedding}
        if has_layer(model, "source_embedding"):
            self.embeddings["source_vocabulary"] = model.get_layer("source_embedding")
        self.source_embedding = self.embeddings.get("source_vocabulary", self.decoder.embedding)
        self.can_extract = has_layer(model, SENTENCE_SCORER)
        self.model = model
        names = ["source", "roles"] if has_layer(model, "roles") else ["source"]
        inputs = {name: named_layer(model, name).output for name in names}
        outputs = [named_layer(model, name).output for name in ("memory", "summary")]
        self._encoder = with_device_layers(keras.Model(inputs, outputs))

    def encode(self, ids: Tensors, *, training: bool = False) -> Encoded:
        inputs = {name: ids[name] for name in self._encoder.input}
        memory, summary = self._encoder(inputs, training=training)
        return Encoded(memory, ids["source_ids"], summary)


class Generator:
    """A model with its vocabularies, and the way in which it reads a chat."""

    def __init__(
        self, model: keras.Model, vocabularies: Mapping[str, Vocabulary], form: ChatFormat
    ) -> None:
        self.parts, self.format = Parts(model), form
        self.decoder = self.parts.decoder
        self.vocabulary = vocabularies["vocabulary"]
        self.source_vocabulary = vocabularies.get("source_vocabulary", self.vocabulary)

    def source_ids(self, chat: ChatTokens) -> dict[str, tf.RaggedTensor]:
        """The encoder's inputs."""
        return {
            "source": self.source_vocabulary.ids(chat.tokens),
            "roles": chat.roles,
            "source_ids": self.target_ids(chat.tokens, chat),
        }

    def target_ids(self, tokens: tf.RaggedTensor, chat: ChatTokens) -> tf.RaggedTensor:
        """`tokens`, as the decoder numbers them."""
        if self.decoder.pointer:
            return copy_ids(tokens, chat.tokens, self.vocabulary)
        return self.vocabulary.ids(tokens)

    def encode(self, chat: ChatTokens) -> Encoded:
        return self.parts.encode({name: x.to_tensor() for name, x in self.source_ids(chat).items()})

    def attention(self, summary: tf.Tensor, chat: ChatTokens) -> Tensors:
        """Where the model looks when it is made to write `summary`."""
        tokens = split_prose(summary)
        ids = self.target_ids(between_markers(tokens), chat).to_tensor()
        attention = self.decoder.log_likelihood(ids, self.encode(chat))[1][:, :-1]
        shown = tokens.to_tensor()
        return {
            "summary_tokens": shown,
            "attention": tf.where(shown[..., None] != "", attention, 0.0),
        }


class BeamSearch:
    """The strategy that writes new text."""

    lowest_score = IMPOSSIBLE

    def __init__(self, generator: Generator, decoding: Mapping[str, Any]) -> None:
        self._generator, self.format = generator, generator.format
        self._options = {name: decoding[name] for name in SEARCH_OPTIONS}
        if (least := decoding["min_length"]) > (most := decoding["max_length"]):
            raise InputError(f"`min_length` is {least}, which is more than `max_length`, {most}.")

    def summarize(
        self, question: tf.Tensor, answer: tf.Tensor, sentences: Sentences, *, explains: bool
    ) -> Tensors:
        generator, chat = self._generator, read_chat(question, answer, self.format)
        decoder, vocabulary = generator.decoder, generator.vocabulary
        search = BeamSearchDecoder(
            decoder,
            start_id=vocabulary.begin_id,
            end_id=vocabulary.end_id,
            banned_ids=(0, vocabulary.unknown_id, vocabulary.begin_id),
            return_attention=explains,
            drop_finished=True,
            **self._options,
        )
        best = search(*decoder.start(generator.encode(chat), search.max_length))
        ids = best.ids[:, 0]
        tokens = copied_tokens(ids, chat.tokens, vocabulary)
        shown = (ids != 0) & (ids != vocabulary.end_id)
        return {
            "summary": join_prose(tf.ragged.boolean_mask(tokens, shown)),
            "score": best.scores[:, 0],
            "truncated": chat.truncated | ~tf.reduce_any(ids == vocabulary.end_id, axis=1),
            "summary_tokens": tf.where(shown, tokens, ""),
            "attention": best.attention[:, 0],
        }


def copy_ids(
    tokens: tf.RaggedTensor, source: tf.RaggedTensor, vocabulary: Vocabulary
) -> tf.RaggedTensor:
    """Each token's id or else `len(vocabulary)` plus its first position in the row's source.

    A token that is in neither is unknown.
    """
    both = tf.concat([source.flat_values, tokens.flat_values], axis=0)
    rows = tf.concat([row_ids(source), row_ids(tokens)], axis=0)
    # One number for each different token of each row.
    spelling = tf.unique(both, tf.int64).idx
    kinds, kind = tf.unique(rows * tf.size(both, tf.int64) + spelling)
    source_size = tf.size(source.flat_values)
    positions = tf.cast(tf.ragged.range(source.row_lengths()).flat_values, tf.int32)
    first_positions = tf.math.unsorted_segment_min(positions, kind[:source_size], tf.size(kinds))
    first = tf.gather(first_positions, kind[source_size:])

    ids = vocabulary.ids(tokens).flat_values
    is_copy = (ids == vocabulary.unknown_id) & (first < source_size)
    return tokens.with_flat_values(tf.where(is_copy, len(vocabulary) + first, ids))


def copied_tokens(ids: tf.Tensor, source: tf.RaggedTensor, vocabulary: Vocabulary) -> tf.Tensor:
    """The inverse of `copy_ids`, for `ids` `[batch, target]`."""
    size = len(vocabulary)
    copied = tf.gather(source.to_tensor(), tf.maximum(ids - size, 0), batch_dims=1)
    return tf.where(ids < size, tf.gather(vocabulary.tokens, tf.minimum(ids, size - 1)), copied)
