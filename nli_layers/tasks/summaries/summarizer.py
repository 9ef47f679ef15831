"""A question and its answer in, a summary out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

import keras
import numpy as np
import tensorflow as tf

from nli_layers.data.batches import Tensors
from nli_layers.data.records import Source
from nli_layers.data.rows import Row, Spool, sides
from nli_layers.evaluation.heat_maps import HeatMap, ShadedChat
from nli_layers.layers.masking import IMPOSSIBLE
from nli_layers.serving.export import Signature
from nli_layers.serving.model_folder import ModelFolder
from nli_layers.tasks.assess import assess
from nli_layers.tasks.summaries.chats import ChatFormat, read_chat
from nli_layers.tasks.summaries.consensus import (
    Consensus,
)
from nli_layers.tasks.summaries.extraction import (
    Extraction,
    attributed_question,
)
from nli_layers.tasks.summaries.generator import (
    BeamSearch,
    Generator,
)
from nli_layers.tasks.summaries.metrics import SummaryScorer
from nli_layers.tasks.summaries.reading import CHAT_COLUMNS, chat_reader, labelled_chats
from nli_layers.tasks.summaries.sentences import Sentences, read_sentences
from nli_layers.tasks.task import Metrics, StrPath, Task
from nli_layers.text.vocabulary import Vocabulary


class Strategy(Protocol):
    """A way to find a batch of chats' summaries."""

    # How much of a chat it reads.
    format: ChatFormat
    lowest_score: float

    def summarize(
        self, question: tf.Tensor, answer: tf.Tensor, sentences: Sentences, *, explains: bool
    ) -> Tensors:
        """Each row's `summary`, `score` and `truncated`; and, if it `explains`, how it chose."""


# By the setting `decoding`.
STRATEGIES: dict[str, Callable[[Generator, Mapping[str, Any]], Strategy]] = {
    "extract": Extraction,
    "beam": BeamSearch,
    "consensus": Consensus,
}


def may_quote(decoding: str, candidates: Sequence[str]) -> bool:
    """Whether a summary can be the answerer's own sentences, under these settings."""
    return decoding == "extract" or (decoding == "consensus" and "extracts" in candidates)


class Summarizer(Task):
    """Condenses a question and its answer.

    `predict(questions, answers)` gives for each pair `summary`, the decoding's `score`, and
    `truncated`. An answer is a text or a list of messages. A pair with no text, with an unknown
    speaker, or in a language that the model does not know, gets the summary `""`, the score -1e9
    and an `error`.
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
        self,
        model: keras.Model,
        vocabularies: Mapping[str, Vocabulary],
        settings: dict[str, Any],
        folder: Path | None = None,
    ) -> None:
        super().__init__(model, vocabularies, settings, folder)
        self.format = ChatFormat(**self.settings["text"])
        self.generator = Generator(model, vocabularies, self.format)
        self.vocabulary, self.parts = self.generator.vocabulary, self.generator.parts
        decoding = self.settings["decoding"]
        self.strategy = STRATEGIES[decoding["decoding"]](self.generator, decoding)
        self.max_length: int = decoding["max_length"]
        # Whether it was made to quote the answerer, and so must know who that is.
        self.quotes = self.parts.can_extract or may_quote(
            decoding["decoding"], decoding["candidates"]
        )

    @classmethod
    def read_stored(cls, source: str) -> ModelFolder:
        return ModelFolder.read(Path(source), cls.name)

    def for_export(self) -> Self:
        return self

    def more_signatures(self) -> dict[str, Signature]:
        return {}

    def changed(self, **changes: Any) -> Self:
        """The same model, with other settings for its decoding or for reading chats."""
        settings = dict(self.settings)
        for group in ("decoding", "text"):
            settings[group] = {key: changes.pop(key, old) for key, old in settings[group].items()}
        if changes:
            raise ValueError(f"Not settings of the decoding or the text: {list(changes)}")
        return type(self)(self.model, self.vocabularies, settings, self.folder)

    def vocabulary_sizes(self) -> dict[str, range]:
        sizes = {name: layer.input_dim for name, layer in self.parts.embeddings.items()}
        return {name: range(size, size + 1) for name, size in sizes.items()}

    def evaluate(
        self,
        data: Source,
        *,
        report: StrPath | None = None,
        verbose: bool = False,
        **reading: Any,
    ) -> Metrics:
        rows = labelled_chats(chat_reader(**reading), data, "test", self.format, quotes=self.quotes)
        return assess(self, Spool(rows), report, verbose=verbose)

    def scorer(self, rows: Iterable[Row]) -> SummaryScorer:
        return SummaryScorer(self.strategy.format, self.max_length)

    def heat_maps(self, rows: Sequence[Row]) -> list[HeatMap | ShadedChat]:
        maps: list[HeatMap | ShadedChat] = []
        for row, result in zip(rows, self.attention(*sides(rows)), strict=True):
            if "sentence_scores" in result and result["summary"]:
                keys = ["speakers", "starts_turn", "sentences", "sentence_scores", "chosen"]
                maps.append(ShadedChat.unpadded(result["summary"], *(result[key] for key in keys)))
            elif np.any(result["attention"]):
                keys = ["summary_tokens", "source_tokens", "attention"]
                title = f"{row.texts[0][:300]} → {result['summary']}"
                maps.append(HeatMap.unpadded(title, *(result[key] for key in keys)))
        return maps

    def serve(self, question: tf.Tensor, answer: tf.Tensor) -> Tensors:
        outputs = self._summarize(question, answer, explains=False)
        return {key: outputs[key] for key in ("summary", "score", "truncated", "error")}

    def explain(self, question: tf.Tensor, answer: tf.Tensor) -> Tensors:
        outputs = self._summarize(question, answer, explains=True)
        source = read_chat(question, answer, self.format)
        if "attention" not in outputs:
            outputs |= self.generator.attention(outputs["summary"], source)
        is_shown = outputs["error"][:, None] == ""
        return outputs | {
            "summary_tokens": tf.where(is_shown, outputs["summary_tokens"], ""),
            "source_tokens": source.tokens.to_tensor(),
        }

    def _summarize(self, question: tf.Tensor, answer: tf.Tensor, *, explains: bool) -> Tensors:
        sentences = read_sentences(question, answer, self.format)
        said = tf.strings.reduce_join(sentences.by_chat(sentences.text), axis=1)
        outputs = self.strategy.summarize(question, answer, sentences, explains=explains)
        outputs = self._with_fallback(outputs, sentences)

        [foreign] = self.languages.complaints(said)
        error = tf.where(tf.math.is_nan(outputs["score"]), "the model's output is NaN", "")
        error = tf.where(foreign != "", "the chat " + foreign, error)
        unknown = sentences.answers.errors(self.format, quotes=self.quotes)
        error = tf.where(unknown != "", unknown, error)
        error = tf.where(said != "", error, "the question and the answer are empty")
        return outputs | {
            "summary": tf.where(error == "", outputs["summary"], ""),
            "score": tf.where(error == "", outputs["score"], IMPOSSIBLE),
            "truncated": tf.where(error == "", outputs["truncated"], sentences.truncated),
            "error": error,
        }

    def _with_fallback(self, outputs: Tensors, sentences: Sentences) -> Tensors:
        """Where the answerer said nothing, the attributed question, with the lowest score."""
        quoted, was_cut = attributed_question(sentences, self.max_length)
        is_own = quoted == ""
        changes = {
            "summary": tf.where(is_own, outputs["summary"], quoted),
            "score": tf.where(is_own, outputs["score"], self.strategy.lowest_score),
            "truncated": tf.where(is_own, outputs["truncated"], sentences.truncated | was_cut),
        }
        if "attention" in outputs:
            changes["summary_tokens"] = tf.where(is_own[:, None], outputs["summary_tokens"], "")
            changes["attention"] = tf.where(is_own[:, None, None], outputs["attention"], 0.0)
        return outputs | changes
