"""snli's commands for training data: `audit` and `augment`."""

import dataclasses
import logging
from collections.abc import Callable, Iterator
from pathlib import Path

from nli_apps import snli
from nli_apps.commands import APPS, write
from nli_apps.settings.snli import SnliSettings
from nli_layers.data.results import Result, write_json_lines
from nli_layers.data.rows import Row
from nli_layers.data.splits import Splits
from nli_layers.tasks import PairClassifier
from nli_layers.tasks.pairs.audit import as_record, cross_validated
from nli_layers.tasks.pairs.augmentation import KINDS, RULE_LABELS, PairMaker
from nli_layers.tasks.pairs.training_data import read_training_pairs
from nli_layers.tasks.run import Run
from nli_layers.training.cluster import Cluster

log = logging.getLogger(__name__)


def audit(settings: SnliSettings) -> None:
    source, plan = settings.input or settings.train_data[0], snli.PairPlan(settings)
    start_labels = plan.start.labels if plan.start else []
    [rows], labels = read_training_pairs(
        plan.reader, [source], [], settings.label_names, start_labels
    )

    def train(others: list[Row], run_dir: Path) -> PairClassifier:
        own = dataclasses.replace(settings, train_data=[source], run_dir=str(run_dir))
        return Run(snli.PairPlan(own, rows=Splits(others, [], [], labels)), Cluster()).fit()

    folder = Path(settings.audit_dir)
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
    rows = (
        APPS["snli"]
        .reader_for(settings)
        .unlabelled(settings.input or settings.train_data[0], "train")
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


TRAINING_COMMANDS: dict[str, Callable[..., None]] = {"audit": audit, "augment": augment}
