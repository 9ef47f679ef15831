"""What is particular to snli.py's commands."""

import collections
import dataclasses
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from nli_apps.snli_model import Architecture, build_model
from nli_apps.workflow import Workflow
from nli_layers.data.batches import Examples, chunks
from nli_layers.data.download import fetch
from nli_layers.data.embeddings import read_word_pieces, read_word_vectors
from nli_layers.data.pairs import PAIR_COLUMNS, find_labels, label_check, label_key, pair_row
from nli_layers.data.records import Record
from nli_layers.data.results import Result
from nli_layers.data.rows import Row
from nli_layers.errors import InputError
from nli_layers.evaluation.classification import classification_metrics, classification_table
from nli_layers.evaluation.heat_map import HeatMap
from nli_layers.evaluation.inspection import Facts, token_facts
from nli_layers.evaluation.table import Table
from nli_layers.tasks import PairClassifier
from nli_layers.tasks.objective import sides
from nli_layers.tasks.pair_objective import PairObjective, pair_examples
from nli_layers.text.sentences import split_words
from nli_layers.text.vocabulary import MARKERS, Vocabulary, count_tokens
from nli_layers.training.settings import settings_from
from nli_layers.training.transfer import transfer_weights

log = logging.getLogger(__name__)

# Past this share of unknown word pieces, the vocabulary is for another language.
MAX_UNKNOWN_SHARE = 0.2


class SnliWorkflow(Workflow[PairClassifier]):
    task_class = PairClassifier
    columns = PAIR_COLUMNS
    target = "label"
    # Those of the training rows, once they are read.
    labels: list[str]

    def to_row(self, record: Record) -> Row:
        return pair_row(record, self.options.label_names)

    def training_paths(self) -> list[Path]:
        options = self.options
        return super().training_paths() or [fetch(options.download_url, options.download_sha256)]

    def read_training(self, paths: Sequence[Path]) -> list[Row]:
        rows = super().read_training(paths)
        self.labels = self.options.label_names or find_labels(rows)
        rows = self.reader.checked(rows, label_check(self.labels))
        counts = collections.Counter(row.target for row in rows)
        log.info("Labels: %s", ", ".join(f"{label} {counts[label]:,}" for label in self.labels))
        return rows

    def row_check(self, task: PairClassifier | None) -> Callable[[Row], Row]:
        return label_check(task.labels if task else self.labels)

    def new_task(self, rows: Sequence[Row]) -> PairClassifier:
        options = self.options
        source, width, tokenizer = options.embeddings, options.embedding_width, "words"
        vectors: dict[int, np.ndarray] = {}
        if source == "random":
            vocabulary = self._grown(Vocabulary(MARKERS), rows)
        elif Path(source).is_file() or source.lower().endswith((".txt", ".vec", ".gz")):
            vocabulary = self._grown(Vocabulary(MARKERS), rows)
            ids = {token: number for number, token in enumerate(vocabulary.tokens)}
            found, width = read_word_vectors(Path(source), ids)
            vectors = {ids[word]: vector for word, vector in found.items()}
            log.info("%s has %d of the %d words.", source, len(vectors), len(ids))
        else:
            tokens, lowercase, table = read_word_pieces(source)
            vocabulary, vectors, width = Vocabulary(tokens), dict(enumerate(table)), table.shape[1]
            tokenizer = "uncased_word_pieces" if lowercase else "cased_word_pieces"
        int8 = options.freeze_embeddings and tokenizer != "words"
        design = settings_from(
            vars(options), Architecture, embedding_width=width, int8_embeddings=int8
        )
        return PairClassifier(
            build_model(design, len(vocabulary), len(self.labels), vectors),
            {"vocabulary": vocabulary},
            {"labels": self.labels, "tokenizer": tokenizer, "model": dataclasses.asdict(design)},
        )

    def grown_task(self, start: PairClassifier, rows: Sequence[Row]) -> PairClassifier:
        learned = start.settings["tokenizer"] == "words"
        vocabulary = self._grown(start.vocabulary, rows) if learned else start.vocabulary
        old_columns = {label_key(label): column for column, label in enumerate(start.labels)}
        model = build_model(
            Architecture(**start.settings["model"]), len(vocabulary), len(self.labels)
        )
        transfer_weights(start.model, model, skip=["logits"])
        if set(map(label_key, self.labels)) == set(old_columns):
            order = [old_columns[label_key(label)] for label in self.labels]
            head = start.model.get_layer("logits").get_weights()
            model.get_layer("logits").set_weights([weight[..., order] for weight in head])
        else:
            log.info("The labels are not the model's own, so its last layer starts anew.")
        settings = start.settings | {"labels": self.labels}
        return PairClassifier(model, {"vocabulary": vocabulary}, settings)

    def build_like(self, task: PairClassifier) -> keras.Model:
        design = Architecture(**task.settings["model"])
        return build_model(design, len(task.vocabulary), len(task.labels))

    def objective(
        self, task: PairClassifier, model: keras.Model, train: Sequence[Row], dev: Sequence[Row]
    ) -> tuple[PairObjective, Examples]:
        examples = pair_examples(task, train, self.options.max_train_tokens)
        ids = examples.values["premise"]
        unknown = np.sum(ids == task.vocabulary.unknown_id) / max(ids.size - 2 * len(examples), 1)
        if task.settings["tokenizer"] != "words" and unknown > MAX_UNKNOWN_SHARE:
            raise InputError(
                f"{unknown:.0%} of the training text is unknown to the pretrained word pieces.\n"
                "Give --embeddings an encoder for this language, or train with no flagfile and "
                "no --init_from, to learn a vocabulary."
            )
        return PairObjective(task, model, dev), examples

    def metrics(
        self, task: PairClassifier, rows: Sequence[Row], results: Sequence[Result]
    ) -> tuple[dict[str, Any], Table]:
        predicted = [result["label"] for result in results]
        metrics = classification_metrics([row.target for row in rows], predicted, task.labels)
        return metrics, classification_table(metrics)

    def error_size(self, task: PairClassifier, row: Row, result: Result) -> float:
        chances = result["probabilities"]
        return max(chances) - chances[task.labels.index(row.target)]

    def heat_maps(self, row: Row, explained: Result) -> list[HeatMap]:
        if "hypothesis_attention" not in explained:
            return []
        verdict = f"{explained['label'] or row.fault} ({max(explained['probabilities']):.0%})"
        title = f"{row.texts[0][:300]} / {row.texts[1][:300]} → {verdict}"
        keys = ("hypothesis_tokens", "premise_tokens", "hypothesis_attention")
        return [HeatMap.unpadded(title, *(explained[key] for key in keys))]

    def facts(self, task: PairClassifier, rows: Sequence[Row]) -> Facts:
        counts = collections.Counter(
            label_key(row.target) for row in rows if row.target and not row.unlabelled
        )
        facts: Facts = {f"label {label}": count for label, count in counts.most_common(50)}
        limit = self.options.max_train_tokens
        for name, texts in zip(task.example, sides(rows), strict=True):
            ids = [task.vocabulary.ids(task.tokenize(chunk)[0][:, 1:-1]) for chunk in chunks(texts)]
            lengths = np.concatenate([chunk.row_lengths() for chunk in ids])
            lost = np.maximum(lengths - limit, 0)
            facts |= token_facts(name, ids, task.vocabulary.unknown_id)
            facts[f"{name} rows cut in training"] = int(np.count_nonzero(lost))
            facts[f"{name} tokens cut in training"] = float(lost.sum() / max(lengths.sum(), 1))
        return facts

    def csv_row(self, task: PairClassifier, number: int, result: Result) -> Result:
        chances = zip(task.labels, result["probabilities"], strict=True)
        rest = {key: value for key, value in result.items() if key != "probabilities"}
        return rest | {f"probability_{label}": chance for label, chance in chances}

    def _grown(self, vocabulary: Vocabulary, rows: Sequence[Row]) -> Vocabulary:
        counts = count_tokens(map(split_words, chunks([text for r in rows for text in r.texts])))
        return vocabulary.grown(counts, self.options.min_count, self.options.max_vocabulary)
