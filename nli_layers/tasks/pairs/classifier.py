"""Two sentences in, a label out."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from nli_layers.data.batches import Tensors
from nli_layers.data.records import Source
from nli_layers.data.rows import Row, sides
from nli_layers.data.spool import Spool
from nli_layers.evaluation.heat_map import HeatMap
from nli_layers.tasks.assess import assess
from nli_layers.tasks.pairs.metrics import PairScorer
from nli_layers.tasks.pairs.parts import backbone_of, embedding_of, network_of
from nli_layers.tasks.pairs.rows import PAIR_COLUMNS, pair_reader, scored_pairs
from nli_layers.tasks.task import Metrics, StrPath, Task
from nli_layers.text.characters import bounded_utf8
from nli_layers.text.scripts import SCRIPTS, is_foreign
from nli_layers.text.sentences import make_tokenizer
from nli_layers.text.vocabulary import Vocabulary, between_markers

# The most that prediction reads of each sentence. Past either limit it sets `truncated`.
MAX_TOKENS = 512
MAX_CHARACTERS = 10_000


class PairClassifier(Task):
    """Labels sentence pairs.

    `predict(premises, hypotheses)` gives for each pair `label`, `probabilities` in the order of
    `labels`, and `truncated`. A pair with a side that is empty, or mostly in a script that the
    model was not trained on, gets the label `""`, equal probabilities and an `error`.
    """

    name = "snli"
    example: ClassVar = {
        "premise": ["A man plays a guitar.", "Two children in red coats run along a windy beach."],
        "hypothesis": ["A person makes music.", "The children are asleep."],
    }
    batch_size = 64
    columns = PAIR_COLUMNS
    implied: ClassVar = {
        "model": {"encoder": "bilstm", "encoder_layers": 0, "encoder_heads": 4, "backbone": None}
    }

    def __init__(
        self,
        model: keras.Model,
        vocabularies: Mapping[str, Vocabulary],
        settings: dict[str, Any],
        folder: Path | None = None,
    ) -> None:
        super().__init__(model, vocabularies, settings, folder)
        self._network = network_of(model)
        self.labels: list[str] = settings["labels"]
        if len(set(map(str.strip, self.labels))) != model.output.shape[-1]:
            raise ValueError(f"The model has {model.output.shape[-1]} labels, not {self.labels}.")
        if "architecture" not in settings["model"]:
            raise KeyError("model")
        self.temperature = float(settings.get("temperature", 1.0))
        # A model that does not say which it knows is given every text.
        self.scripts: list[str] = settings.get("scripts", [])
        if not set(self.scripts) <= set(SCRIPTS):
            raise ValueError(f"Unknown scripts among {self.scripts}.")
        self.max_tokens: int = min(settings.get("max_tokens", MAX_TOKENS), MAX_TOKENS)
        self.vocabulary = vocabularies["vocabulary"]
        self._split = make_tokenizer(settings["tokenizer"], self.vocabulary)

    def tokenize(
        self, text: tf.Tensor, max_tokens: int = MAX_TOKENS
    ) -> tuple[tf.RaggedTensor, tf.Tensor]:
        """At most `max_tokens` tokens, between begin and end markers; and whether any were cut."""
        max_tokens = min(max_tokens, self.max_tokens)
        text, too_long = bounded_utf8(text, MAX_CHARACTERS)
        tokens = self._split(text)
        truncated = too_long | (tokens.row_lengths() > max_tokens)
        return between_markers(tokens[:, :max_tokens]), truncated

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
            title = f"{row.texts[0][:300]} / {row.texts[1][:300]} → {verdict}"
            keys = ("hypothesis_tokens", "premise_tokens", "hypothesis_attention")
            maps.append(HeatMap.unpadded(title, *(result[key] for key in keys)))
        return maps

    def serve(self, premise: tf.Tensor, hypothesis: tf.Tensor) -> Tensors:
        outputs = self.explain(premise, hypothesis)
        return {key: outputs[key] for key in ("label", "probabilities", "truncated", "error")}

    def explain(self, premise: tf.Tensor, hypothesis: tf.Tensor) -> Tensors:
        # Both sides are read in one pass, which halves the number of ops.
        rows, texts = tf.size(premise), tf.concat([premise, hypothesis], axis=0)
        tokens, truncated = self.tokenize(texts)
        a, b = tokens[:rows], tokens[rows:]
        ids = {"premise": self.vocabulary.ids(a), "hypothesis": self.vocabulary.ids(b)}
        outputs = self._network({name: side.to_tensor() for name, side in ids.items()})
        error = self._errors(texts, tokens)
        answered = error == ""
        logits = tf.where(answered[:, None], outputs["logits"] / self.temperature, 0.0)
        labels = tf.constant(self.labels)
        explained = {
            "label": tf.where(answered, tf.gather(labels, tf.argmax(logits, axis=1)), ""),
            "probabilities": tf.nn.softmax(logits),
            "truncated": truncated[:rows] | truncated[rows:],
            "error": error,
            "labels": tf.tile(labels[None], [rows, 1]),
            "premise_tokens": a.to_tensor(),
            "hypothesis_tokens": b.to_tensor(),
        }
        if "a_to_b" in outputs:
            explained["premise_attention"] = tf.reduce_mean(outputs["a_to_b"], axis=1)
            explained["hypothesis_attention"] = tf.reduce_mean(outputs["b_to_a"], axis=1)
        return explained

    def _errors(self, texts: tf.Tensor, tokens: tf.RaggedTensor) -> tf.Tensor:
        """For each pair, why it cannot be judged, or `""`. The premises come first in `texts`."""
        foreign = is_foreign(bounded_utf8(texts, MAX_CHARACTERS)[0], self.scripts)
        unknown = (
            "is mostly in a script that the model was not trained on "
            f"(it knows {', '.join(self.scripts)})"
        )
        causes = tf.where(foreign, unknown, tf.where(tokens.row_lengths() > 2, "", "is empty"))
        premise, hypothesis = tf.split(causes, 2)
        second = tf.where(hypothesis != "", "the hypothesis " + hypothesis, "")
        return tf.where(premise != "", "the premise " + premise, second)
