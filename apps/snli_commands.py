"""The commands that only snli has."""

import logging
from collections.abc import Iterator
from pathlib import Path

from nli_apps import snli
from nli_apps.commands import write
from nli_apps.settings.snli import SnliSettings
from nli_layers.data.results import Result, write_json_lines
from nli_layers.data.rows import Row
from nli_layers.data.splits import Splits, hold_out_for
from nli_layers.tasks import PairClassifier
from nli_layers.tasks.pairs.audit import as_record, cross_validated
from nli_layers.tasks.pairs.augmentation import KINDS, PairMaker
from nli_layers.tasks.pairs.training_rows import read_training_pairs
from nli_layers.tasks.run import Run, RunSettings
from nli_layers.training.cluster import Cluster
from nli_layers.training.run_folder import RunFolder
from nli_layers.training.settings import TrainingSettings

log = logging.getLogger(__name__)


def audit(settings: SnliSettings) -> None:
    start = PairClassifier.load(settings.init_from) if settings.init_from else None
    settings, folder = snli.with_default_rate(settings, start), Path(settings.audit_dir)
    [rows], labels = read_training_pairs(
        snli.APP.reader_for(settings),
        [settings.input or settings.train_data[0]],
        [],
        settings.label_names,
        start.labels if start else [],
        as_spelled=RunFolder(folder / "fold_1").format_version() == 1,
    )

    def train(others: list[Row], run_dir: Path) -> PairClassifier:
        own = settings.pick(RunSettings, run_dir=str(run_dir))
        run = Run(own, settings.pick(TrainingSettings), Cluster())
        splits = Splits(*hold_out_for(run.format_version, others, settings.seed), [], labels)
        with run.claimed(settings.identity, settings.implied, splits):
            return run.fit(snli.new_objective(settings, run, splits, start), splits)[0]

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
            made = list(maker.new_pairs(kind, wanted, settings.seed))
            log.info("%s pairs: %s of %s.", kind, f"{len(made):,}", f"{wanted:,}")
            yield from ({"premise": a, "hypothesis": b, "kind": kind} for a, b in made)

    write(new_rows(), settings.output)
