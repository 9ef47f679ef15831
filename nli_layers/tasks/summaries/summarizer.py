"""A question and its answer in, a summary out."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import keras
import numpy as np
import tensorflow as tf

from nli_layers.data import records
from nli_layers.data.batches import Tensors
from nli_layers.data.rows import Row, sides
from nli_layers.data.spool import Spool
from nli_layers.errors import InputError
from nli_layers.evaluation.heat_map import HeatMap
from nli_layers.layers.beam_search_decoder import BeamSearchDecoder
from nli_layers.layers.decoder import Encoded
from nli_layers.layers.masking import IMPOSSIBLE
from nli_layers.serving.model_folder import ModelFolder
from nli_layers.tasks.assess import assess
from nli_layers.tasks.summaries.chats import ChatFormat, Source, read_chat
from nli_layers.tasks.summaries.consensus import consensus
from nli_layers.tasks.summaries.copying import copied_tokens, copy_ids
from nli_layers.tasks.summaries.extracts import quotable_sentences
from nli_layers.tasks.summaries.metrics import SummaryScorer
from nli_layers.tasks.summaries.parts import Parts
from nli_layers.tasks.summaries.rows import CHAT_COLUMNS, chat_reader
from nli_layers.tasks.summaries.sampling import sample
from nli_layers.tasks.task import Metrics, StrPath, Task
from nli_layers.text.prose import join_prose, split_prose
from nli_layers.text.vocabulary import BEGIN, END, Vocabulary, between_markers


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
    """Whether consensus takes the place of beam search. The apps' settings explain."""

    decoding: str
    samples: int
    candidates: Sequence[str]
    sample_padding: int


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
    implied: ClassVar = {
        "reranking": {
            "decoding": "beam",
            "samples": 32,
            "candidates": ["extracts"],
            "sample_padding": 30,
        }
    }

    def __init__(
        self,
        model: keras.Model,
        vocabularies: Mapping[str, Vocabulary],
        settings: dict[str, Any],
        folder: Path | None = None,
    ) -> None:
        super().__init__(model, vocabularies, settings, folder)
        self.vocabulary = vocabularies["vocabulary"]
        self.source_vocabulary = vocabularies.get("source_vocabulary", self.vocabulary)
        self.format = ChatFormat(**settings["text"])
        self.decoding = Decoding(**settings["decoding"])
        self.reranking = Reranking(**settings["reranking"])
        self.parts = Parts(model)
        self._decoder = self.parts.decoder
        self._seed = keras.random.SeedGenerator(0)
        if (least := self.decoding.min_length) > (most := self.decoding.max_length):
            raise InputError(f"`min_length` is {least}, which is more than `max_length`, {most}.")

    @classmethod
    def read_stored(cls, source: str) -> ModelFolder:
        return ModelFolder.read(Path(source), cls.name, cls.implied)

    def changed(self, **changes: Any) -> Self:
        """The same model, with other fields of `Decoding`, `Reranking` or `ChatFormat`."""
        settings = dict(self.settings)
        for group in ("decoding", "reranking", "text"):
            settings[group] = {key: changes.pop(key, old) for key, old in settings[group].items()}
        if changes:
            raise ValueError(f"Not settings of the decoding or the text: {list(changes)}")
        return type(self)(self.model, self.vocabularies, settings, self.folder)

    def vocabulary_sizes(self) -> dict[str, range]:
        sizes = {name: layer.input_dim for name, layer in self.parts.embeddings.items()}
        return {name: range(size, size + 1) for name, size in sizes.items()}

    def evaluate(
        self,
        data: records.Source,
        *,
        report: StrPath | None = None,
        verbose: bool = False,
        **reading: Any,
    ) -> Metrics:
        rows = Spool(chat_reader(**reading).labelled(data, "test"))
        return assess(self, rows, report, verbose=verbose)

    def scorer(self, rows: Iterable[Row]) -> SummaryScorer:
        return SummaryScorer(self.format)

    def heat_maps(self, rows: Sequence[Row]) -> list[HeatMap]:
        keys = ("summary_tokens", "source_tokens", "attention")
        return [
            HeatMap.unpadded(
                f"{row.texts[0][:300]} → {result['summary']}", *(result[k] for k in keys)
            )
            for row, result in zip(rows, self.attention(*sides(rows)), strict=True)
            if np.any(result["attention"])
        ]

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
        error = tf.where(tf.math.is_nan(outputs["score"]), "the model's output is NaN", "")
        error = tf.where(has_text, error, "the question and the answer are empty")
        answered = error == ""
        if return_attention:
            outputs["summary_tokens"] = tf.where(answered[:, None], outputs["summary_tokens"], "")
        return outputs | {
            "summary": tf.where(answered, outputs["summary"], ""),
            "score": tf.where(answered, outputs["score"], IMPOSSIBLE),
            "truncated": source.truncated,
            "error": error,
            "source_tokens": source.tokens.to_tensor(),
        }

    def _encoded(self, source: Source) -> Encoded:
        ids = {name: ragged.to_tensor() for name, ragged in self.source_ids(source).items()}
        return self.parts.encode(ids)

    def _search(self, source: Source, return_attention: bool) -> Tensors:
        vocabulary = self.vocabulary
        search = BeamSearchDecoder(
            self._decoder,
            start_id=vocabulary.begin_id,
            end_id=vocabulary.end_id,
            banned_ids=(0, vocabulary.unknown_id, vocabulary.begin_id),
            return_attention=return_attention,
            drop_finished=True,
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
            encoded = self._encoded(own)
            ids = sample(self._decoder, encoded, self.vocabulary, how.samples, length, self._seed)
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
