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
from nli_layers.evaluation.shaded_chat import ShadedChat
from nli_layers.layers.beam_search_decoder import BeamSearchDecoder
from nli_layers.layers.decoder import Encoded
from nli_layers.layers.masking import IMPOSSIBLE
from nli_layers.serving.model_folder import ModelFolder
from nli_layers.tasks.assess import assess
from nli_layers.tasks.summaries.chats import ChatFormat, Source, read_chat
from nli_layers.tasks.summaries.consensus import agreed_extract, as_judges, consensus
from nli_layers.tasks.summaries.copying import copied_tokens, copy_ids
from nli_layers.tasks.summaries.evidence import evidence_of
from nli_layers.tasks.summaries.extracts import (
    attributed_question,
    best_sentences,
    expected_score,
    explained,
    extract,
)
from nli_layers.tasks.summaries.metrics import SummaryScorer
from nli_layers.tasks.summaries.parts import Parts
from nli_layers.tasks.summaries.rows import CHAT_COLUMNS, chat_reader, labelled_chats
from nli_layers.tasks.summaries.sampling import sample
from nli_layers.tasks.summaries.sentences import Sentences, read_sentences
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
    """The way of decoding, and its settings if it is not beam search. The apps' explain."""

    decoding: str
    samples: int
    candidates: Sequence[str]
    sample_padding: int
    length_offset: int

    @property
    def quotes(self) -> bool:
        agrees_on_quotes = self.decoding == "consensus" and "extracts" in self.candidates
        return self.decoding == "extract" or agrees_on_quotes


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
    implied: ClassVar = {
        "reranking": {
            "decoding": "beam",
            "samples": 32,
            "candidates": ["extracts"],
            "sample_padding": 30,
            "length_offset": 20,
        },
        "text": {"asker_tags": [], "answerer_tags": [], "chat_rules": 1},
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
        self._extracts = self.reranking.decoding == "extract"
        if self._extracts and not self.parts.can_extract:
            raise InputError(
                "This model has no sentence scorer. Train or tune it with `decoding=extract`."
            )
        form = self.format
        if form.chat_rules == 1 and (self._extracts or form.asker_tags or form.answerer_tags):
            raise InputError("`chat_rules=1` knows neither `decoding=extract` nor other tags.")

    @property
    def quotes(self) -> bool:
        """Whether it was made to quote the answerer, and so must know who that is."""
        return self.parts.can_extract or self.reranking.quotes

    @property
    def format_as_read(self) -> ChatFormat:
        """The cuts are the generator's, so they do not hold under extraction."""
        return self.format.uncut() if self._extracts else self.format

    @classmethod
    def read_stored(cls, source: str) -> ModelFolder:
        return ModelFolder.read(Path(source), cls.name, cls.implied)

    def changed(self, **changes: Any) -> Self:
        """The same model, with other fields of `Decoding`, `Reranking` or `ChatFormat`."""
        way = changes.get("decoding", self.reranking.decoding)
        has_tags = changes.get("asker_tags") or changes.get("answerer_tags")
        # The first rules would ignore these changes.
        if has_tags or way == "extract" or (way == "consensus" and "max_length" in changes):
            changes.setdefault("chat_rules", 2)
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
        rows = labelled_chats(chat_reader(**reading), data, "test", self.format, quotes=self.quotes)
        return assess(self, Spool(rows), report, verbose=verbose)

    def scorer(self, rows: Iterable[Row]) -> SummaryScorer:
        return SummaryScorer(self.format_as_read, self.decoding.max_length)

    def heat_maps(self, rows: Sequence[Row]) -> list[HeatMap | ShadedChat]:
        results = zip(rows, self.attention(*sides(rows)), strict=True)
        if self._extracts:
            keys = ["speakers", "starts_turn", "sentences", "sentence_scores", "chosen"]
            return [
                ShadedChat.unpadded(result["summary"], *(result[key] for key in keys))
                for _, result in results
                if result["summary"]
            ]
        keys = ["summary_tokens", "source_tokens", "attention"]
        return [
            HeatMap.unpadded(
                f"{row.texts[0][:300]} → {result['summary']}", *(result[k] for k in keys)
            )
            for row, result in results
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
        outputs = self._summarise(question, answer, explains=False)
        return {key: outputs[key] for key in ("summary", "score", "truncated", "error")}

    def explain(self, question: tf.Tensor, answer: tf.Tensor) -> Tensors:
        outputs = self._summarise(question, answer, explains=True)
        source = read_chat(question, answer, self.format)
        if "attention" not in outputs:
            outputs |= self._attend(outputs["summary"], source)
        is_shown = outputs["error"][:, None] == ""
        return outputs | {
            "summary_tokens": tf.where(is_shown, outputs["summary_tokens"], ""),
            "source_tokens": source.tokens.to_tensor(),
        }

    def _summarise(self, question: tf.Tensor, answer: tf.Tensor, *, explains: bool) -> Tensors:
        sentences = read_sentences(question, answer, self.format)
        said = tf.strings.reduce_join(sentences.by_chat(sentences.text), axis=1)
        if self._extracts:
            outputs = self._extract(sentences, explains=explains)
        else:
            source = read_chat(question, answer, self.format)
            if self.reranking.decoding == "beam":
                outputs = self._search(source, return_attention=explains)
            else:
                outputs = self._rerank(source, question, answer)
            outputs["truncated"] |= source.truncated
        if self.format.chat_rules == 1:
            has_text = tf.reduce_any((source.tokens != BEGIN) & (source.tokens != END), axis=1)
        else:
            has_text, outputs = said != "", self._with_fallback(outputs, sentences)

        [foreign] = self.languages.complaints(said)
        error = tf.where(tf.math.is_nan(outputs["score"]), "the model's output is NaN", "")
        error = tf.where(foreign != "", "the chat " + foreign, error)
        unknown = sentences.answers.errors(self.format, quotes=self.quotes)
        error = tf.where(unknown != "", unknown, error)
        error = tf.where(has_text, error, "the question and the answer are empty")
        return outputs | {
            "summary": tf.where(error == "", outputs["summary"], ""),
            "score": tf.where(error == "", outputs["score"], IMPOSSIBLE),
            "truncated": tf.where(error == "", outputs["truncated"], sentences.truncated),
            "error": error,
        }

    def _with_fallback(self, outputs: Tensors, sentences: Sentences) -> Tensors:
        """Where the answerer said nothing, the attributed question, with the lowest score."""
        quoted, was_cut = attributed_question(sentences, self.decoding.max_length)
        is_own = quoted == ""
        lowest = IMPOSSIBLE if self.reranking.decoding == "beam" else 0.0
        changes = {
            "summary": tf.where(is_own, outputs["summary"], quoted),
            "score": tf.where(is_own, outputs["score"], lowest),
            "truncated": tf.where(is_own, outputs["truncated"], sentences.truncated | was_cut),
        }
        if "attention" in outputs:
            changes["summary_tokens"] = tf.where(is_own[:, None], outputs["summary_tokens"], "")
            changes["attention"] = tf.where(is_own[:, None, None], outputs["attention"], 0.0)
        return outputs | changes

    def _extract(self, sentences: Sentences, *, explains: bool) -> Tensors:
        logits = self.parts.score(evidence_of(sentences, self.source_vocabulary))["sentences"]
        probabilities, quotable = tf.sigmoid(logits), sentences.only(sentences.quotable)
        offset = self.reranking.length_offset
        priorities = best_sentences(quotable, probabilities, offset)
        summary, was_cut, chosen = extract(quotable, priorities, self.decoding.max_length)
        score = expected_score(quotable, probabilities, chosen, offset)
        outputs = {"summary": summary, "score": score, "truncated": sentences.truncated | was_cut}
        return outputs | (explained(sentences, probabilities, chosen) if explains else {})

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
            "truncated": ~tf.reduce_any(best.ids[:, 0] == vocabulary.end_id, axis=1),
            "summary_tokens": tf.where(shown, tokens, ""),
            "attention": best.attention[:, 0],
        }

    def _rerank(self, source: Source, question: tf.Tensor, answer: tf.Tensor) -> Tensors:
        """Row by row, since in a batch the rounding would depend on the other rows."""
        how, length = self.reranking, self.decoding.max_length

        def choose(row: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
            own = Source(*(field[row : row + 1] for field in source))
            encoded = self._encoded(own)
            ids = sample(self._decoder, encoded, self.vocabulary, how.samples, length, self._seed)
            tokens = copied_tokens(tf.reshape(ids, [1, -1]), own.tokens, self.vocabulary)
            samples = join_prose(tf.ragged.boolean_mask(tf.reshape(tokens, [-1, length]), ids != 0))
            judges = as_judges(samples, how.sample_padding)
            # A sample that fills its row has not ended.
            pools = [(samples, ids[:, -1] != 0)] if "samples" in how.candidates else []
            if "extracts" in how.candidates:
                chat = question[row : row + 1], answer[row : row + 1]
                pools.insert(0, agreed_extract(*chat, judges, self.format, length))
            candidates, was_cut = (tf.concat(part, axis=0) for part in zip(*pools, strict=True))
            best, score = consensus(candidates, judges)
            return candidates[best], score, was_cut[best]

        rows, types = tf.range(tf.size(source.truncated)), (tf.string, tf.float32, tf.bool)
        summary, score, was_cut = tf.map_fn(choose, rows, fn_output_signature=types)
        return {"summary": summary, "score": score, "truncated": was_cut}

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
