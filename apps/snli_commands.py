"""The commands that only snli has."""

import logging
from collections.abc import Iterator
from pathlib import Path

from nli_apps import snli
from nli_apps.commands import answers, input_rows, write
from nli_apps.settings.shared import Reading
from nli_apps.settings.snli import SnliSettings
from nli_layers.data.results import Result, write_json_lines
from nli_layers.data.rows import Row, sides
from nli_layers.data.splits import Splits, hold_out_for
from nli_layers.data.spool import Spool
from nli_layers.tasks import PairClassifier
from nli_layers.tasks.pairs.audit import as_record, cross_validated
from nli_layers.tasks.pairs.augmentation import KINDS, RULE_LABELS, PairMaker
from nli_layers.tasks.pairs.rows import csv_row, text_reader
from nli_layers.tasks.pairs.training_rows import read_training_pairs
from nli_layers.tasks.pairs.zero_shot import DEFAULT_TEMPLATE
from nli_layers.tasks.run import Run, RunSettings
from nli_layers.training.cluster import Cluster
from nli_layers.training.run_folder import RunFolder
from nli_layers.training.settings import TrainingSettings

log = logging.getLogger(__name__)


def classify(settings: SnliSettings, *texts: str) -> None:
    reader = text_reader(text_column=settings.text_column, **settings.values_for(Reading))
    rows, task = Spool(input_rows(reader, settings, texts)), PairClassifier.load(settings.model)
    labels, template = settings.labels, settings.template or DEFAULT_TEMPLATE
    results = answers(rows, lambda chunk: task.classify(sides(chunk)[0], labels, template))
    write(results, settings.output, lambda _, result: csv_row(result, labels))


def audit(settings: SnliSettings) -> None:
    start = PairClassifier.load(settings.init_from) if settings.init_from else None
    settings, folder = snli.with_default_rate(settings, start), Path(settings.audit_dir)
    [rows], labels = read_training_pairs(
        snli.APP.reader_for(settings),
        [settings.input or settings.train_data[0]],
        [],
        settings.label_names,
        start.labels if start else [],
        RunFolder(folder / "fold_1").format_version(),
    )

    def train(others: list[Row], run_dir: Path) -> PairClassifier:
        own = settings.pick(RunSettings, run_dir=str(run_dir))
        run = Run(own, settings.pick(TrainingSettings), Cluster())
        splits = Splits(*hold_out_for(run.format_version, others, settings.seed), [], labels)
        fold = snli.as_started(settings, run)
        with run.claimed(fold.identity, fold.implied, splits):
            return run.fit(snli.new_objective(fold, run, splits, start), splits)[0]

    judged = cross_validated(
        rows, train, folder, settings.folds, settings.seed, settings.suspect_below
    )
    kept = [
        as_record(row) for row, result in zip(rows, judged, strict=True) if not result["suspect"]
    ]
    write_json_lines(Path(settings.cleaned_file), kept)
    write(sorted(judged, key=lambda result: result["label_probability"]), settings.output)
    suspects = len(rows) - len(kept)
    log.info(
        "%d of %d rows are suspect. The rest are in %s.", suspects, len(rows), settings.cleaned_file
    )


def augment(settings: SnliSettings) -> None:
    rows = snli.APP.reader_for(settings).unlabelled(
        settings.input or settings.train_data[0], "train"
    )
    pairs = [row.texts for row in rows if not row.fault]
    task = PairClassifier.load(settings.model)
    maker = PairMaker(pairs, task.vocabulary.tokens, task.embeddings())

    def new_rows() -> Iterator[Result]:
        for kind in KINDS:
            wanted = int(getattr(settings, f"{kind}_pairs") * len(pairs))
            if not wanted:
                continue
            made = list(maker.new_pairs(kind, wanted, settings.seed))
            log.info("%s pairs: %s of %s.", kind, f"{len(made):,}", f"{wanted:,}")
            label = {"label": RULE_LABELS[kind]} if kind in RULE_LABELS else {}
            yield from ({"premise": a, "hypothesis": b, **label, "kind": kind} for a, b in made)

    write(new_rows(), settings.output)
