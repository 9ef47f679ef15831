"""The commands, as far as both apps do them alike."""

import abc
import collections
import functools
import heapq
import itertools
import logging
import os
import shlex
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from nli_apps.command_line import Options
from nli_apps.training_workflow import TrainingWorkflow
from nli_layers.atomic import write_json
from nli_layers.data.files import STANDARD_INPUT
from nli_layers.data.records import Record
from nli_layers.data.results import Result, json_line, write_csv, write_json_lines
from nli_layers.data.rows import Row
from nli_layers.data.splits import count_among
from nli_layers.data.spool import Spool
from nli_layers.errors import InputError
from nli_layers.evaluation.heat_map import HeatMap
from nli_layers.evaluation.inspection import Facts, facts_table, row_facts, sound
from nli_layers.evaluation.report import History, write_report
from nli_layers.evaluation.table import Table, Tally, print_table
from nli_layers.serving.export import newest_version
from nli_layers.tasks.objective import TaskT, predict_rows, sides
from nli_layers.tasks.publishing import objection
from nli_layers.training.run_folder import RunFolder

log = logging.getLogger(__name__)

MAX_EXPLAINED_ROWS = 50
REPORTED_MISTAKES, REPORTED_HEAT_MAPS = 20, 4


class Workflow(TrainingWorkflow[TaskT]):
    """An app's commands. A subclass says how its results are judged and shown."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._protect_inputs()

    @abc.abstractmethod
    def tally(self, task: TaskT, rows: Sequence[Row], results: Sequence[Result]) -> Tally:
        """Sums over some of the rows."""

    @abc.abstractmethod
    def metrics(self, task: TaskT, tally: Tally) -> tuple[dict[str, Any], Table]:
        """The figures, for JSON and for people."""

    @abc.abstractmethod
    def error_sizes(
        self, task: TaskT, rows: Sequence[Row], results: Sequence[Result]
    ) -> list[float]:
        """Zero for a right answer; the larger, the worse."""

    @abc.abstractmethod
    def row_scores(
        self, task: TaskT, rows: Sequence[Row], results: Sequence[Result]
    ) -> list[float]:
        """From 0 to 100, by the measure that chooses the best model."""

    @abc.abstractmethod
    def heat_maps(self, row: Row, explained: Result) -> list[HeatMap]:
        """None, for a model without attention."""

    @abc.abstractmethod
    def facts(self, task: TaskT, rows: Sequence[Row]) -> Facts:
        """What `inspect` says of sound rows' tokens and targets."""

    @abc.abstractmethod
    def csv_row(self, task: TaskT, number: int, result: Result) -> Result:
        """The cells for the result of the input's row `number`, counted from one."""

    def train(self) -> None:
        options, started = self.options, time.monotonic()
        run = RunFolder(Path(options.run_dir))
        train, dev, test = self.read_splits(run)
        with self.trained(train, dev, run) as progress:
            if not self.cluster.is_chief:
                return
            if progress.best_epoch:
                log.info("The best model, from epoch %d, is in %s.", progress.best_epoch, run.model)
            else:
                log.info("No epoch beat the starting model, which is kept in %s.", run.model)
            task = self.load(run.model)
            split = "test" if test else "dev"
            print(f"On the {split} rows:")
            metrics = self._assess(task, [test or dev], run, run.report, progress.history)
            if options.export_dir:
                self._publish(task, dev[: getattr(options, "max_dev_rows", None)], run)
            course = {
                "split": split,
                "best_epoch": progress.best_epoch,
                "starting_scores": progress.starting_scores,
                "history": progress.history,
            }
            # Last, since it marks the run as finished.
            write_json(run.metrics, metrics | course)
        log.info("Done in %.1f minutes.", (time.monotonic() - started) / 60)

    def _publish(self, task: TaskT, dev: Sequence[Row], run: RunFolder) -> None:
        export_dir, reason = self.options.export_dir, None
        if newest := newest_version(Path(export_dir)):
            if run.metrics.exists():
                reason = "the run had already finished"
            else:
                reason = objection(newest, task, dev, functools.partial(self.row_scores, task))
        if not reason:
            return self._export(task)
        command = [
            f"nli-{task.name}",
            "export",
            f"--model={run.model}",
            f"--export_dir={export_dir}",
        ]
        log.warning("Not exported: %s. To publish it anyway:\n%s", reason, shlex.join(command))

    def evaluate(self) -> None:
        options = self.options
        task = self.load(options.model)
        rows = Spool(self.read_scored(Path(options.test_data), "test", task))
        run = RunFolder.of_model(Path(options.model))
        self._assess(task, rows.chunks(), run, options.report and Path(options.report))

    def predict(self) -> None:
        chunks, task = Spool(self._input_rows()).chunks(), self.load(self.options.model)

        def results() -> Iterator[Result]:
            count, faults, first = 0, 0, ""
            for rows in chunks:
                for row, result in zip(rows, predict_rows(task, rows), strict=True):
                    count += 1
                    error = row.fault or result.get("error")
                    if error and row.location:
                        faults, first = faults + 1, first or f"{row.location}: {error}"
                    row_id = {} if row.id is None else {"id": row.id}
                    yield row_id | result | ({"error": error} if error else {})
            if faults:
                log.info("%d of %d rows have no answer (the first: %s).", faults, count, first)

        self.write(results(), lambda number, result: self.csv_row(task, number, result))

    def write(
        self, results: Iterable[Result], cells: Callable[[int, Result], Result] = lambda _, x: x
    ) -> None:
        """To `--output` or standard output. `cells` lays a numbered result out for a CSV file."""
        output = self.options.output
        if not output:
            sys.stdout.writelines(json_line(result) + "\n" for result in results)
        elif Path(output).suffix.lower() == ".csv":
            write_csv(Path(output), itertools.starmap(cells, enumerate(results, start=1)))
        else:
            write_json_lines(Path(output), results)

    def explain(self) -> None:
        rows = next(Spool(self._input_rows()).chunks(), [])
        if len(rows) > MAX_EXPLAINED_ROWS:
            log.info("Explaining the first %d rows.", MAX_EXPLAINED_ROWS)
        heat_maps = self._heat_maps(self.load(self.options.model), rows[:MAX_EXPLAINED_ROWS])
        if not heat_maps:
            raise InputError(
                f"Nothing to show: there are no rows, or {self.options.model} has no attention."
            )
        if self.options.output:
            write_report(Path(self.options.output), self.task_class.name, heat_maps=heat_maps)
        else:
            for heat_map in heat_maps:
                print_table(heat_map.table())
            log.info("--output=FILE.html draws the heat maps.")

    def inspect(self) -> None:
        options = self.options
        training = [
            row for path in options.train_data for row in self.read_all(Path(path), "train")
        ]
        found = {"train": training} if options.train_data else {}
        for name, path in (
            ("dev", options.dev_data),
            ("test", options.test_data),
            ("input", options.input),
        ):
            if path:
                found[name] = self.read_all(Path(path), "train" if name == "input" else name)
        task, described = self.load(options.model), {}
        for name, rows in found.items():
            described[name] = row_facts(rows, None if name == "train" else found.get("train"))
            described[name] |= self.facts(task, sound(rows)) if sound(rows) else {}
            for row in [row for row in rows if row.fault][:3]:
                log.info("%s: %s.", row.location, row.fault)
        print_table(facts_table(described))
        if options.output:
            write_json(Path(options.output), described)

    def read_all(self, path: Path, split: str) -> list[Row]:
        return list(self.reader.everything(path, split))

    def export(self) -> None:
        if not self.options.export_dir:
            raise InputError("export needs --export_dir.")
        self._export(self.load(self.options.model))

    def _input_rows(self) -> Iterable[Row]:
        if self.options.input:
            return self.reader.unlabelled(Path(self.options.input))
        texts = (os.fsencode(text).decode(errors="replace").strip() for text in self.options.texts)
        return [self.to_row(Record("", dict(zip(self.task_class.example, texts, strict=True))))]

    def _assess(
        self,
        task: TaskT,
        chunks: Iterable[list[Row]],
        run: RunFolder | None,
        report: Path | None,
        history: History = (),
    ) -> dict[str, Any]:
        tally: Tally = collections.Counter()
        first: list[Row] = []
        worst: list[tuple[float, Row, Result]] = []
        trained_on, shared = run.trained_on() if run else None, 0
        for rows in chunks:
            shared += 0 if trained_on is None else count_among(rows, trained_on)
            results = predict_rows(task, rows)
            tally.update(self.tally(task, rows, results))
            if report:
                first = first or rows[: REPORTED_HEAT_MAPS // 2]
                judged = zip(self.error_sizes(task, rows, results), rows, results, strict=True)
                wrong = (mistake for mistake in (*worst, *judged) if mistake[0])
                worst = heapq.nlargest(REPORTED_MISTAKES, wrong, key=lambda mistake: mistake[0])
        metrics, table = self.metrics(task, tally)
        if trained_on is not None:
            metrics["rows_also_in_training"] = shared
            note = f"{shared:,} of these {metrics['rows']:,} rows are also training rows."
            table = table._replace(caption=f"{table.caption}\n{note}".strip())
        print_table(table)
        if self.options.output:
            write_json(Path(self.options.output), metrics)
        if report:
            shown = [*first, *(row for _, row, _ in worst)][:REPORTED_HEAT_MAPS]
            tables = [table, self._mistakes(task, worst)]
            write_report(report, task.name, tables, self._heat_maps(task, shown), history)
            log.info("The report is in %s.", report)
        return metrics

    def _mistakes(self, task: TaskT, worst: Sequence[tuple[float, Row, Result]]) -> Table:
        return Table(
            "The worst mistakes",
            [*task.example, f"gold {self.target}", "predicted"],
            [
                [*(text[:600] for text in row.texts), row.target, result[self.target]]
                for _, row, result in worst
            ],
            numeric=False,
        )

    def _heat_maps(self, task: TaskT, rows: Sequence[Row]) -> list[HeatMap]:
        explained = zip(rows, task.attention(*sides(rows)), strict=True)
        return [each for row, outputs in explained for each in self.heat_maps(row, outputs)]

    def _export(self, task: TaskT) -> None:
        print(f"Exported to {task.export(self.options.export_dir)}")

    def _protect_inputs(self) -> None:
        options = self.options
        inputs = [*options.train_data, options.dev_data, options.test_data, options.input]
        inputs += getattr(options, "teacher_data", [])
        outputs = [options.output, options.report, getattr(options, "cleaned", None)]
        kept = [
            *(Path("/dev/stdin" if Path(x) == STANDARD_INPUT else x) for x in inputs if x),
            *Path(options.init_from or options.model).glob("*"),
        ]
        for output in map(Path, filter(None, outputs)):
            if output.exists() and not output.is_file():
                raise InputError(f"{output} is a folder or a device. Name a file to write.")
            if output.exists() and any(path.exists() and output.samefile(path) for path in kept):
                raise InputError(f"{output} is an input, and would be overwritten.")
