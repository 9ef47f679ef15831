"""A task's metrics and report, over any number of rows, in constant memory."""

import heapq
import itertools
import logging
from collections.abc import Sequence
from pathlib import Path

from nli_layers.data.overlap import count_among, training_rows_of
from nli_layers.data.results import Result
from nli_layers.data.rows import Row, Spool, in_chunks, sides
from nli_layers.evaluation.report import History, write_report
from nli_layers.evaluation.table import Table, print_table
from nli_layers.serving.batching import RowProgress
from nli_layers.tasks.task import Metrics, StrPath, Task

log = logging.getLogger(__name__)

REPORTED_MISTAKES, REPORTED_HEAT_MAPS = 20, 4

# The size of the error, the row and its result.
Mistake = tuple[float, Row, Result]


def assess(
    task: Task,
    rows: Spool[Row] | Sequence[Row],
    report: StrPath | None,
    history: History = (),
    *,
    verbose: bool,
) -> Metrics:
    """`rows` are read more than once."""
    scorer, trained_on = task.scorer(rows), training_rows_of(task.folder)
    worst: list[Mistake] = []
    shared, progress = 0, RowProgress(len(rows))
    for chunk in in_chunks(rows):
        results = task.predict(*sides(chunk), on_batch=progress.add)
        judged = zip(scorer.add(chunk, results), chunk, results, strict=True)
        wrong = (mistake for mistake in (*worst, *judged) if mistake[0])
        worst = heapq.nlargest(REPORTED_MISTAKES, wrong, key=lambda mistake: mistake[0])
        shared += count_among(chunk, trained_on)

    metrics = scorer.metrics()
    table = scorer.table(metrics)
    if trained_on.size:
        metrics["rows_also_in_training"] = shared
        note = f"{shared:,} of these {metrics['rows']:,} rows are also training rows."
        table = table._replace(caption=f"{table.caption}\n{note}".strip())
    if verbose:
        print_table(table)
    if report:
        shown = [*itertools.islice(rows, REPORTED_HEAT_MAPS // 2), *(row for _, row, _ in worst)]
        heat_maps = task.heat_maps(shown[:REPORTED_HEAT_MAPS])
        write_report(Path(report), task.name, [table, _mistakes(task, worst)], heat_maps, history)
        log.info("The report is in %s.", report)
    return metrics


def _mistakes(task: Task, worst: Sequence[Mistake]) -> Table:
    target = task.columns.target
    return Table(
        "The worst mistakes",
        [*task.example, f"gold {target}", "predicted"],
        [[*(x[:600] for x in row.texts), row.target, result[target]] for _, row, result in worst],
        numeric=False,
    )
