"""Runs an app in this process: a whole command, or only as far as its first steps."""

import contextlib
import io
import sys
from typing import NamedTuple
from unittest import mock

from nli_apps import autosum, cli, snli
from nli_apps.flag_parsing import training_settings
from nli_apps.settings.autosum import AutosumSettings
from nli_apps.settings.snli import SnliSettings
from nli_layers.tasks.run import Run
from nli_layers.training.cluster import Cluster
from tests.shipped import sample

PLANS = {"snli": snli.PairPlan, "autosum": autosum.SummaryPlan}
SETTINGS = {"snli": SnliSettings, "autosum": AutosumSettings}


class Printed(NamedTuple):
    out: str
    err: str


def run_command(app, *arguments, status=0):
    streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2)]
    with (
        mock.patch.object(sys, "argv", [app, *map(str, arguments)]),
        contextlib.redirect_stdout(streams[0]),
        contextlib.redirect_stderr(streams[1]),
    ):
        try:
            cli.main(SETTINGS[app])
            actual = 0
        except SystemExit as stop:
            actual = stop.code
    printed = Printed(*(stream.buffer.getvalue().decode() for stream in streams))
    assert actual == status, printed.err
    return printed


def trainer(app, rows=None, flagfile=None, start=None, **keywords):
    """What the app's `train` would run, by default on the samples. It writes nothing."""
    rows = rows or sample(app, "train")
    given = {"train_data": rows, "dev_data": rows, "run_dir": "/nonexistent", **keywords}
    if start:
        given["init_from"] = "start"
    settings = training_settings(SETTINGS[app], flagfile, given)
    with (
        mock.patch.object(type(start), "load", return_value=start)
        if start
        else contextlib.nullcontext()
    ):
        return Run(PLANS[app](settings), Cluster()).new_trainer()


def steps(trainer):
    """Takes them all, and gives each one's metrics."""
    return [trainer.train_on(batch, epoch) for epoch, batch in trainer.batches()]
