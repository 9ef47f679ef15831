"""What is particular to snli.py's commands."""

import collections
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from nli_apps.command_line import Options
from nli_apps.snli_audit import as_record, cross_validated
from nli_apps.snli_model import OWN_ENCODERS, Architecture, build_model
from nli_apps.snli_start import grown_classifier, new_classifier, relabelled
from nli_apps.workflow import Workflow
from nli_layers.data.augmentation import KINDS, PairMaker
from nli_layers.data.batches import Examples, chunks
from nli_layers.data.columns import canonical
from nli_layers.data.download import fetch
from nli_layers.data.labels import with_no_gold_marked
from nli_layers.data.pairs import PAIR_COLUMNS, pair_row, renamings, scored_pairs
from nli_layers.data.records import Record
from nli_layers.data.results import Result, write_json_lines
from nli_layers.data.rows import Row
from nli_layers.data.training_pairs import read_training_pairs
from nli_layers.errors import InputError
from nli_layers.evaluation.classification import (
    Verdicts,
    classification_metrics,
    classification_table,
    classification_tally,
)
from nli_layers.evaluation.heat_map import HeatMap
from nli_layers.evaluation.inspection import Facts, token_facts
from nli_layers.evaluation.table import Table, Tally
from nli_layers.tasks import PairClassifier
from nli_layers.tasks.objective import sides
from nli_layers.tasks.pair_objective import PairObjective, pair_examples
from nli_layers.training.run_folder import RUN_VERSION, RunFolder

log = logging.getLogger(__name__)

# Past this share of unknown word pieces, the vocabulary is for another language.
MAX_UNKNOWN_SHARE = 0.2
# The usual default wipes out what a pretrained encoder knows, and leaves it at chance.
PRETRAINED_LEARNING_RATE = 0.00015


class SnliWorkflow(Workflow[PairClassifier]):
    task_class = PairClassifier
    columns = PAIR_COLUMNS
    target = "label"
    # Those of the training rows, once they are read.
    labels: list[str]

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._renamed = renamings(options.label_names, options.label_map)
        if options.command in ("train", "audit") and "learning_rate" not in options.given:
            start = self.start.settings["model"] if options.init_from else None
            encoder = Architecture(**start).encoder if start else options.encoder
            if encoder not in OWN_ENCODERS:
                options.learning_rate = PRETRAINED_LEARNING_RATE

    def to_row(self, record: Record) -> Row:
        return pair_row(record, self._renamed)

    def training_paths(self) -> list[Path]:
        options = self.options
        return super().training_paths() or [fetch(options.download_url, options.download_sha256)]

    def read_training(
        self, paths: Sequence[Path], run_version: int = RUN_VERSION
    ) -> list[list[Row]]:
        options = self.options
        files, self.labels = read_training_pairs(
            self.reader,
            paths,
            options.teacher_data,
            options.label_names,
            self.start.labels if options.init_from else (),
            as_spelled=run_version == 1,
        )
        return files

    def read_scored(self, path: Path, split: str, task: PairClassifier | None) -> Iterable[Row]:
        labels = task.labels if task else self.labels
        return scored_pairs(self.reader, path, split, labels, self.options.label_names)

    def read_all(self, path: Path, split: str) -> list[Row]:
        rows = super().read_all(path, split)
        return with_no_gold_marked(rows, self.options.label_names)

    def starting_task(self, start: PairClassifier) -> PairClassifier | None:
        return relabelled(start, self.labels)

    def audit(self) -> None:
        options = self.options
        source = Path(options.input or options.train_data[0])
        folder = Path(options.run_dir if "run_dir" in options.given else "runs/snli_audit")
        cleaned = Path(options.cleaned or folder / "cleaned.jsonl")
        if cleaned.exists() and cleaned.samefile(source):
            raise InputError(f"{cleaned} is an input, and would be overwritten. Give --cleaned.")
        [rows] = self.read_training([source], RunFolder(folder / "fold_1").format_version())

        def train(others: list[Row], path: Path) -> PairClassifier:
            run = RunFolder(path)
            with self.trained(*self.held_out(others, run.format_version()), run):
                return self.load(run.model)

        judged = cross_validated(rows, train, folder, options.folds, options.seed)
        for result in judged:
            disbelieved = result["label_probability"] < options.suspect_below
            result["suspect"] = disbelieved and result["predicted"] != result["label"]
        kept = [as_record(row) for row, x in zip(rows, judged, strict=True) if not x["suspect"]]
        write_json_lines(cleaned, kept)
        self.write(sorted(judged, key=lambda result: result["label_probability"]))
        log.info(
            "%d of %d rows are suspect. The rest are in %s.",
            len(rows) - len(kept),
            len(rows),
            cleaned,
        )

    def augment(self) -> None:
        options = self.options
        found = self.reader.unlabelled(Path(options.input or options.train_data[0]), "train")
        pairs = [row.texts for row in found if not row.fault]
        task = self.load(options.model)
        maker = PairMaker(pairs, task.vocabulary.tokens, task.embeddings())

        def new_rows() -> Iterator[Result]:
            for kind in KINDS:
                wanted = int(getattr(options, f"{kind}_pairs") * len(pairs))
                made = list(maker.new_pairs(kind, wanted, options.seed))
                log.info("%s pairs: %s of %s.", kind, f"{len(made):,}", f"{wanted:,}")
                yield from ({"premise": a, "hypothesis": b, "kind": kind} for a, b in made)

        self.write(new_rows())

    def new_task(self, rows: Sequence[Row]) -> PairClassifier:
        return new_classifier(self.options, rows, self.labels)

    def grown_task(self, start: PairClassifier, rows: Sequence[Row]) -> PairClassifier:
        return grown_classifier(self.options, rows, self.labels, start)

    def build_like(self, task: PairClassifier) -> keras.Model:
        design = Architecture(**task.settings["model"])
        # It never changes, and workers cannot send each other 8-bit integers.
        frozen = task.model.get_layer("embedding") if design.int8_embeddings else None
        return build_model(design, len(task.vocabulary), len(task.labels), embedding=frozen)

    def objective(
        self, task: PairClassifier, model: keras.Model, train: Sequence[Row], dev: Sequence[Row]
    ) -> tuple[PairObjective, Examples]:
        options = self.options
        examples = pair_examples(task, train, options.max_train_tokens, options.teacher_weight)
        ids = examples.values["premise"]
        unknown = np.sum(ids == task.vocabulary.unknown_id) / max(ids.size - 2 * len(train), 1)
        if task.settings["tokenizer"] != "words" and unknown > MAX_UNKNOWN_SHARE:
            raise InputError(
                f"{unknown:.0%} of the training text is unknown to the pretrained word pieces.\n"
                "Give --embeddings an encoder for this language, or train with no flagfile and "
                "no --init_from, to learn a vocabulary."
            )
        return PairObjective(task, model, dev), examples

    def tally(self, task: PairClassifier, rows: Sequence[Row], results: Sequence[Result]) -> Tally:
        verdicts = Verdicts.of(rows, results, task.labels)
        confidence = verdicts.probabilities.max(axis=1).tolist()
        return classification_tally([row.target for row in rows], verdicts.predicted, confidence)

    def metrics(self, task: PairClassifier, tally: Tally) -> tuple[dict[str, Any], Table]:
        metrics = classification_metrics(tally, task.labels)
        return metrics, classification_table(metrics)

    def error_sizes(
        self, task: PairClassifier, rows: Sequence[Row], results: Sequence[Result]
    ) -> list[float]:
        verdicts = Verdicts.of(rows, results, task.labels)
        return (verdicts.probabilities.max(axis=1) - verdicts.gold_probability).tolist()

    def row_scores(
        self, task: PairClassifier, rows: Sequence[Row], results: Sequence[Result]
    ) -> list[float]:
        return (100.0 * Verdicts.of(rows, results, task.labels).correct).tolist()

    def heat_maps(self, row: Row, explained: Result) -> list[HeatMap]:
        if "hypothesis_attention" not in explained:
            return []
        verdict = (
            f"{explained['label'] or explained['error']} ({max(explained['probabilities']):.0%})"
        )
        title = f"{row.texts[0][:300]} / {row.texts[1][:300]} → {verdict}"
        keys = ("hypothesis_tokens", "premise_tokens", "hypothesis_attention")
        return [HeatMap.unpadded(title, *(explained[key] for key in keys))]

    def facts(self, task: PairClassifier, rows: Sequence[Row]) -> Facts:
        counts = collections.Counter(
            canonical(row.target) for row in rows if row.target and not row.unlabelled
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
