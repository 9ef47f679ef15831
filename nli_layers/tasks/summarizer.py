"""A question and its answer in, a summary out."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import keras
import tensorflow as tf

from nli_layers.data.chats import CHAT_COLUMNS
from nli_layers.layers.beam_search_decoder import BeamSearchDecoder
from nli_layers.layers.decoder import Encoded
from nli_layers.layers.masking import IMPOSSIBLE
from nli_layers.tasks.consensus import consensus
from nli_layers.tasks.sampling import sample
from nli_layers.tasks.task import Task, Tensors
from nli_layers.text.chats import ChatFormat, Source, read_chat
from nli_layers.text.copying import copied_tokens, copy_ids
from nli_layers.text.extracts import quotable_sentences
from nli_layers.text.prose import join_prose, split_prose
from nli_layers.text.vocabulary import BEGIN, END, Vocabulary, between_markers
from nli_layers.training.recurrence import cpu_recurrence


@dataclasses.dataclass(frozen=True)
class Decoding:
    """Arguments of `BeamSearchDecoder`, which explains them."""

    beam_width: int
    max_length: int
    min_length: int
    length_penalty: float
    length_form: str
    coverage_penalty: float
    no_repeat_ngram: int


@dataclasses.dataclass(frozen=True)
class Reranking:
    """Whether consensus takes the place of beam search. The flags of these names explain."""

    decoding: str = "beam"
    samples: int = 32
    candidates: Sequence[str] = ("extracts",)
    sample_padding: int = 30


def encoder_of(model: keras.Model) -> keras.Model:
    """The part of a summariser's model from the source to its memory and summary."""
    inputs = {name: ids for name, ids in model.input.items() if name in ("source", "roles")}
    return keras.Model(inputs, [model.get_layer(name).output for name in ("memory", "summary")])


def encode(encoder: keras.Model, ids: Tensors, training: bool = False) -> Encoded:
    memory, summary = encoder({name: ids[name] for name in encoder.input}, training=training)
    return Encoded(memory, ids["source_ids"], summary)


class Summarizer(Task):
    """Condenses a question and its answer.

    `predict(questions, answers)` gives for each pair `summary`, the decoding's `score`, and
    `truncated`. A pair with no text gets the summary `""`, the score -1e9 and an `error`.
    """

    name = "autosum"
    example: ClassVar = {
        "question": ["大众 朗逸 冷车启动时发动机抖动，是什么原因？", "刹车有异响"],
        "answer": [
            "技师说：多久没换火花塞了？|车主说：四万公里|技师说：建议更换火花塞，再清洗节气门。",
            "技师说：检查刹车片，磨损到极限就需要更换。",
        ],
    }
    batch_size = 32
    columns = CHAT_COLUMNS

    def __init__(
        self, model: keras.Model, vocabularies: Mapping[str, Vocabulary], settings: dict[str, Any]
    ) -> None:
        super().__init__(model, vocabularies, settings)
        self.vocabulary = vocabularies["vocabulary"]
        self.source_vocabulary = vocabularies.get("source_vocabulary", self.vocabulary)
        self.format = ChatFormat(**settings["text"])
        self.decoding = Decoding(**settings["decoding"])
        self.reranking = Reranking(**settings.get("reranking", {}))
        self._encoder, self._decoder = encoder_of(model), model.get_layer("decoder")

    def changed(self, **changes: Any) -> Self:
        """The same model, with other fields of `Decoding`, `Reranking` or `ChatFormat`."""
        settings = self.settings | {"reranking": dataclasses.asdict(self.reranking)}
        for group in ("decoding", "reranking", "text"):
            settings[group] = {key: changes.pop(key, old) for key, old in settings[group].items()}
        if changes:
            raise ValueError(f"Not settings of the decoding or the text: {list(changes)}")
        return type(self)(self.model, self.vocabularies, settings)

    def vocabulary_sizes(self) -> dict[str, range]:
        sizes = {"vocabulary": self._decoder.embedding.input_dim}
        if any(layer.name == "source_embedding" for layer in self.model.layers):
            sizes["source_vocabulary"] = self.model.get_layer("source_embedding").input_dim
        return {name: range(size, size + 1) for name, size in sizes.items()}

    def source_ids(self, source: Source) -> dict[str, tf.RaggedTensor]:
        """The encoder's inputs."""
        return {
            "source": self.source_vocabulary.ids(source.tokens),
            "roles": source.roles,
            "source_ids": self.target_ids(source.tokens, source),
        }

    def target_ids(self, tokens: tf.RaggedTensor, source: Source) -> tf.RaggedTensor:
        """`tokens`, as the decoder numbers them."""
        if self._decoder.pointer:
            return copy_ids(tokens, source.tokens, self.vocabulary)
        return self.vocabulary.ids(tokens)

    def serve(self, question: tf.Tensor, answer: tf.Tensor) -> Tensors:
        outputs = self._summarise(question, answer, return_attention=False)
        return {key: outputs[key] for key in ("summary", "score", "truncated", "error")}

    def explain(self, question: tf.Tensor, answer: tf.Tensor) -> Tensors:
        return self._summarise(question, answer, return_attention=True)

    def _summarise(self, question: tf.Tensor, answer: tf.Tensor, return_attention: bool) -> Tensors:
        source = read_chat(question, answer, self.format)
        if self.reranking.decoding == "beam":
            outputs = self._search(source, return_attention)
        else:
            outputs = self._rerank(source, quotable_sentences(question, answer, self.format))
            outputs |= self._attend(outputs["summary"], source) if return_attention else {}

        is_text = tf.ragged.map_flat_values(lambda t: (t != BEGIN) & (t != END), source.tokens)
        has_text = tf.reduce_any(is_text, axis=1)
        if return_attention:
            outputs["summary_tokens"] = tf.where(has_text[:, None], outputs["summary_tokens"], "")
        return outputs | {
            "summary": tf.where(has_text, outputs["summary"], ""),
            "score": tf.where(has_text, outputs["score"], IMPOSSIBLE),
            "truncated": source.truncated,
            "error": tf.where(has_text, "", "the question and the answer are empty"),
            "source_tokens": source.tokens.to_tensor(),
        }

    def _encoded(self, source: Source) -> Encoded:
        ids = {name: ragged.to_tensor() for name, ragged in self.source_ids(source).items()}
        with cpu_recurrence():
            return encode(self._encoder, ids)

    def _search(self, source: Source, return_attention: bool) -> Tensors:
        vocabulary = self.vocabulary
        search = BeamSearchDecoder(
            self._decoder.step,
            start_id=vocabulary.begin_id,
            end_id=vocabulary.end_id,
            banned_ids=(0, vocabulary.unknown_id, vocabulary.begin_id),
            return_attention=return_attention,
            **dataclasses.asdict(self.decoding),
        )
        best = search(*self._decoder.start(self._encoded(source), self.decoding.max_length))
        tokens = copied_tokens(best.ids[:, 0], source.tokens, vocabulary)
        shown = (best.ids[:, 0] != 0) & (best.ids[:, 0] != vocabulary.end_id)
        return {
            "summary": join_prose(tf.ragged.boolean_mask(tokens, shown)),
            "score": best.scores[:, 0],
            "summary_tokens": tf.where(shown, tokens, ""),
            "attention": best.attention[:, 0],
        }

    def _rerank(self, source: Source, sentences: tf.RaggedTensor) -> Tensors:
        """Row by row, since in a batch the rounding would depend on the other rows."""
        how, length = self.reranking, self.decoding.max_length

        def choose(row: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            own = Source(*(field[row : row + 1] for field in source))
            ids = sample(self._decoder, self._encoded(own), self.vocabulary, how.samples, length)
            tokens = copied_tokens(tf.reshape(ids, [1, -1]), own.tokens, self.vocabulary)
            samples = join_prose(tf.ragged.boolean_mask(tf.reshape(tokens, [-1, length]), ids != 0))
            return consensus(sentences[row], samples, how.candidates, how.sample_padding)

        rows = tf.range(tf.size(source.truncated))
        summary, score = tf.map_fn(choose, rows, fn_output_signature=(tf.string, tf.float32))
        return {"summary": summary, "score": score}

    def _attend(self, summary: tf.Tensor, source: Source) -> Tensors:
        """Where the model looks when it is made to write `summary`."""
        tokens = split_prose(summary)
        ids = self.target_ids(between_markers(tokens), source).to_tensor()
        attention = self._decoder.log_likelihood(ids, self._encoded(source))[1][:, :-1]
        shown = tokens.to_tensor()
        return {
            "summary_tokens": shown,
            "attention": tf.where(shown[..., None] != "", attention, 0.0),
        }
