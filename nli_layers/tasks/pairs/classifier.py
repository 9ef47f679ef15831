"""Two sentences in, a label out."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf

from nli_layers.data.batches import Tensors
from nli_layers.data.records import Source
from nli_layers.data.results import Result
from nli_layers.data.rows import Row, Spool, sides
from nli_layers.devices.frozen import can_freeze, frozen
from nli_layers.errors import InputError
from nli_layers.evaluation.heat_maps import HeatMap
from nli_layers.hub.files import is_hugging_face
from nli_layers.serving.export import Signature
from nli_layers.serving.model_folder import ModelFolder
from nli_layers.tasks.assess import assess
from nli_layers.tasks.pairs.evidence import find_evidence
from nli_layers.tasks.pairs.hugging_face import read_hugging_face
from nli_layers.tasks.pairs.metrics import PairScorer
from nli_layers.tasks.pairs.network import (
    backbone_of,
    embedding_of,
    group_tokens_for,
    in_groups,
    network_of,
)
from nli_layers.tasks.pairs.reading import PAIR_COLUMNS, pair_reader, scored_pairs
from nli_layers.tasks.pairs.zero_shot import DEFAULT_TEMPLATE, Judged, Question, ZeroShot
from nli_layers.tasks.task import Metrics, StrPath, Task
from nli_layers.text.characters import bounded_utf8
from nli_layers.text.ragged import first_of_each
from nli_layers.text.tokenizers import make_tokenizer
from nli_layers.text.vocabulary import Vocabulary, between_markers

# The most that prediction reads of each sentence. Past either limit it sets `truncated`.
MAX_TOKENS = 512
MAX_CHARACTERS = 10_000
# The most of a long premise that is searched for evidence.
MAX_DOCUMENT_CHARACTERS = 100_000
PRECISIONS = ("float32", "mixed_bfloat16")


class ReadPairs(NamedTuple):
    """`texts` and `tokens` hold what is judged of every premise, and then every hypothesis."""

    texts: tf.Tensor
    tokens: tf.RaggedTensor
    ids: tuple[tf.RaggedTensor, tf.RaggedTensor]
    truncated: tf.Tensor


class PairClassifier(Task):
    """Labels sentence pairs.

    `predict(premises, hypotheses)` gives for each pair `label`, `probabilities` in the order of
    `labels`, `truncated`, and `evidence`, the part of the premise that was judged. A pair with a
    side that has no word, or is in a language that the model does not know, gets the label `""`,
    equal probabilities and an `error`.
    """

    name = "snli"
    example: ClassVar = {
        "premise": ["A man plays a guitar.", "Two children in red coats run along a windy beach."],
        "hypothesis": ["A person makes music.", "The children are asleep."],
    }
    batch_size = 64
    columns = PAIR_COLUMNS

    def __init__(
        self,
        model: keras.Model,
        vocabularies: Mapping[str, Vocabulary],
        settings: dict[str, Any],
        folder: Path | None = None,
        precision: str | None = None,
    ) -> None:
        super().__init__(model, vocabularies, settings, folder)
        self._network, self._precision = network_of(model), precision
        if precision:
            self._network = frozen(self._network, precision)
        self.labels: list[str] = settings["labels"]
        if len(set(map(str.strip, self.labels))) != model.output.shape[-1]:
            raise ValueError(f"The model has {model.output.shape[-1]} labels, not {self.labels}.")
        if "architecture" not in settings["model"]:
            raise KeyError("model")
        self._zero_shot = ZeroShot(self._judge_whole, self.labels)
        self.temperature = float(settings.get("temperature", 1.0))
        self.max_tokens: int = min(settings.get("max_tokens", MAX_TOKENS), MAX_TOKENS)
        self.long_premise = int(self.settings["model"]["long_premise"])
        self.vocabulary = vocabularies["vocabulary"]
        self._split = make_tokenizer(settings["tokenizer"], self.vocabulary)

    @classmethod
    def read_stored(cls, source: str) -> ModelFolder:
        """A model folder, or a Hugging Face classifier's `hf://` name or folder."""
        if is_hugging_face(source):
            return read_hugging_face(source, cls.name)
        return ModelFolder.read(Path(source), cls.name)

    def with_precision(self, precision: str) -> Self:
        """A classifier that predicts and exports in `float32` or in `mixed_bfloat16`.

        It prepares the encoder's weights once, so call it again after any change to them.
        What it saves is the float32 model.
        """
        if precision not in PRECISIONS:
            raise InputError(f"`precision` is {' or '.join(PRECISIONS)}. Received: {precision!r}")
        if precision != "float32" and not can_freeze(self.model):
            raise InputError(
                f"`precision={precision}` is for models with a Hugging Face encoder. "
                "This one has none, and runs in float32."
            )
        return type(self)(self.model, self.vocabularies, self.settings, self.folder, precision)

    def for_export(self) -> Self:
        if self._precision or not can_freeze(self.model):
            return self
        return self.with_precision("float32")

    def tokenize(self, text: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        """The tokens that fit, between begin and end markers; and whether any were cut."""
        text, too_long = bounded_utf8(text, MAX_CHARACTERS)
        tokens, too_many = self._tokens(text, MAX_TOKENS)
        return tokens, too_long | too_many

    def _tokens(self, text: tf.Tensor, max_tokens: int) -> tuple[tf.RaggedTensor, tf.Tensor]:
        tokens, limit = self._split(text), min(max_tokens, self.max_tokens)
        return between_markers(tokens[:, :limit]), tokens.row_lengths() > limit

    def evidence(self, premise: tf.Tensor, hypothesis: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The part of each premise that is judged, and whether some of it was never looked at."""
        if not self.long_premise:
            return bounded_utf8(premise, MAX_CHARACTERS)
        premise, too_long = bounded_utf8(premise, MAX_DOCUMENT_CHARACTERS)
        hypothesis, _ = bounded_utf8(hypothesis, MAX_CHARACTERS)

        def to_ids(texts: tf.Tensor) -> tf.RaggedTensor:
            return self.vocabulary.ids(self._split(texts))

        embed = embedding_of(self.model)
        return find_evidence(premise, hypothesis, self.long_premise, to_ids, embed), too_long

    def read(
        self, premise: tf.Tensor, hypothesis: tf.Tensor, max_tokens: int = MAX_TOKENS
    ) -> ReadPairs:
        evidence, unread = self.evidence(premise, hypothesis)
        # Both sides are read in one pass, which halves the number of ops.
        texts, too_long = bounded_utf8(tf.concat([evidence, hypothesis], axis=0), MAX_CHARACTERS)
        tokens, too_many = self._tokens(texts, max_tokens)
        ids, cut, rows = self.vocabulary.ids(tokens), too_long | too_many, tf.size(premise)
        return ReadPairs(texts, tokens, (ids[:rows], ids[rows:]), unread | cut[:rows] | cut[rows:])

    def classify(
        self,
        texts: Collection[Any],
        labels: Collection[Any],
        template: str = DEFAULT_TEMPLATE,
        multi_label: bool = False,
        threshold: float | None = None,
        *,
        on_batch: Callable[[int], None] | None = None,
    ) -> list[Result]:
        """Gives each text the label whose hypothesis it entails most, with no training.

        Args:
            labels: Names or numbers.
            template: A hypothesis, with `{}` where a label goes.
            multi_label: Whether to judge each label on its own, and give all that fit as `labels`.
            threshold: The least `entailment` of a label that fits. By default any label fits, but
                with `multi_label` or with only one label the threshold is 0.5.

        Returns:
            For each text its `label`, which is `""` if none fits; `probabilities` and `entailment`
            in the order of these `labels`; and the other keys of `predict`.
        """
        question = Question.of(labels, template, multi_label, threshold)
        return self._zero_shot.classify(texts, question, on_batch)

    def more_signatures(self) -> dict[str, Signature]:
        return self._zero_shot.signatures()

    def _judge_whole(self, texts: tf.Tensor, sides: tf.Tensor) -> Judged:
        """Reads each premise from its start. The arguments are as `ZeroShot` gives them."""
        texts, too_long = bounded_utf8(texts, MAX_CHARACTERS)
        tokens, rows = tf.gather(self._split(texts), sides), tf.size(sides) // 2
        lengths = tokens.row_lengths()
        taken = tf.minimum(lengths[rows:], self.max_tokens)
        # Our own encoders count no padding, so a premise has the room that its hypothesis leaves.
        spare = self.max_tokens - taken if can_freeze(self.model) else tf.zeros_like(taken)
        limits = tf.concat([self.max_tokens + spare, taken], axis=0)
        tokens, texts = between_markers(first_of_each(tokens, limits)), tf.gather(texts, sides)
        ids, cut = self.vocabulary.ids(tokens), tf.gather(too_long, sides) | (lengths > limits)
        logits = self._logits(ids[:rows], ids[rows:]) / self.temperature
        return Judged(logits, self._errors(texts, tokens), cut[:rows] | cut[rows:], texts[:rows])

    def embeddings(self) -> np.ndarray:
        """Each token's vector, `[vocab, width]`."""
        return embedding_of(self.model)(tf.range(len(self.vocabulary))).numpy()

    def vocabulary_sizes(self) -> dict[str, range]:
        size = embedding_of(self.model).input_dim
        # Some pretrained encoders round their table up.
        spare = 127 if backbone_of(self.model) and size % 8 == 0 else 0
        return {"vocabulary": range(size - spare, size + 1)}

    def evaluate(
        self, data: Source, *, report: StrPath | None = None, verbose: bool = False, **reading: Any
    ) -> Metrics:
        names = [str(name) for name in reading.pop("label_names", ())]
        rows = Spool(scored_pairs(pair_reader(names, **reading), data, "test", self.labels, names))
        return assess(self, rows, report, verbose=verbose)

    def scorer(self, rows: Iterable[Row]) -> PairScorer:
        return PairScorer(self.labels, rows)

    def heat_maps(self, rows: Sequence[Row]) -> list[HeatMap]:
        if "a_to_b" not in self._network.output:
            return []
        maps = []
        for row, result in zip(rows, self.attention(*sides(rows)), strict=True):
            verdict = f"{result['label'] or result['error']} ({max(result['probabilities']):.0%})"
            premise = result["evidence"] or row.texts[0]
            title = f"{premise[:300]} / {row.texts[1][:300]} → {verdict}"
            keys = ("hypothesis_tokens", "premise_tokens", "hypothesis_attention")
            maps.append(HeatMap.unpadded(title, *(result[key] for key in keys)))
        return maps

    def serve(self, premise: tf.Tensor, hypothesis: tf.Tensor) -> Tensors:
        pairs = self.read(premise, hypothesis)
        return self._verdicts(pairs, self._logits(*pairs.ids))

    def _logits(self, a_ids: tf.RaggedTensor, b_ids: tf.RaggedTensor) -> tf.Tensor:
        def run(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
            return self._network({"premise": a, "hypothesis": b})["logits"]

        # A pretrained encoder has no positions for more than the tokens and their two markers.
        limits = self.max_tokens + 2, group_tokens_for(self.model)
        return in_groups(run, a_ids, b_ids, len(self.labels), *limits)

    def explain(self, premise: tf.Tensor, hypothesis: tf.Tensor) -> Tensors:
        pairs = self.read(premise, hypothesis)
        a, b = (side.to_tensor() for side in pairs.ids)
        outputs, rows = self._network({"premise": a, "hypothesis": b}), tf.size(premise)
        explained = self._verdicts(pairs, outputs["logits"]) | {
            "labels": tf.tile(tf.constant(self.labels)[None], [rows, 1]),
            "premise_tokens": pairs.tokens[:rows].to_tensor(),
            "hypothesis_tokens": pairs.tokens[rows:].to_tensor(),
        }
        if "a_to_b" in outputs:
            explained["premise_attention"] = tf.reduce_mean(outputs["a_to_b"], axis=1)
            explained["hypothesis_attention"] = tf.reduce_mean(outputs["b_to_a"], axis=1)
        return explained

    def _verdicts(self, pairs: ReadPairs, logits: tf.Tensor) -> Tensors:
        error = self._errors(pairs.texts, pairs.tokens)
        answered = error == ""
        logits = tf.where(answered[:, None], logits / self.temperature, 0.0)
        return {
            "label": tf.where(answered, tf.gather(self.labels, tf.argmax(logits, axis=1)), ""),
            "probabilities": tf.nn.softmax(logits),
            "truncated": pairs.truncated,
            "evidence": tf.where(answered, pairs.texts[: tf.size(error)], ""),
            "error": error,
        }

    def _errors(self, texts: tf.Tensor, tokens: tf.RaggedTensor) -> tf.Tensor:
        """For each pair, why it cannot be judged, or `""`. The premises come first in `texts`."""
        premise, hypothesis = tf.split(texts, 2)
        has_word = tf.strings.regex_full_match(texts, r"(?s).*[\pL\pN].*")
        causes = tf.concat(self.languages.complaints(premise, hypothesis), axis=0)
        causes = tf.where(has_word, causes, "has no word")
        premise, hypothesis = tf.split(tf.where(tokens.row_lengths() > 2, causes, "is empty"), 2)
        second = tf.where(hypothesis != "", "the hypothesis " + hypothesis, "")
        return tf.where(premise != "", "the premise " + premise, second)
