"""The apps' reference recipes, ready to train."""

from typing import Any

from nli_apps.autosum import SummaryPlan
from nli_apps.flag_parsing import training_settings
from nli_apps.settings.autosum import AutosumSettings
from nli_apps.settings.snli import SnliSettings
from nli_apps.snli import PairPlan
from nli_layers.data.records import Source
from nli_layers.tasks.run import Run
from nli_layers.training.cluster import Cluster
from nli_layers.training.trainer import Trainer

APPS: dict[str, Any] = {"snli": (PairPlan, SnliSettings), "autosum": (SummaryPlan, AutosumSettings)}


def reference_trainer(app: str, rows: Source, **keywords: Any) -> Trainer:
    """The trainer that the app's `train` would run on these rows, for timing single steps."""
    plan, kind = APPS[app]
    flagfile = f"builtin:flags/{app}_reference.cfg"
    settings = training_settings(kind, flagfile, {"train_data": rows, "dev_data": rows, **keywords})
    return Run(plan(settings), Cluster()).new_trainer()
