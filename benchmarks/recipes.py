"""The apps' reference recipes, ready to train."""

from pathlib import Path
from typing import Any

from nli_apps import autosum, snli
from nli_apps.flag_parsing import training_settings
from nli_apps.settings.autosum import AutosumSettings
from nli_apps.settings.snli import SnliSettings
from nli_layers.tasks.run import Run, RunSettings
from nli_layers.training.cluster import Cluster
from nli_layers.training.settings import TrainingSettings
from nli_layers.training.trainer import Trainer

APPS: dict[str, Any] = {"snli": (snli, SnliSettings), "autosum": (autosum, AutosumSettings)}


def reference_trainer(
    app: str, path: Path, max_rows: int | None = None, **keywords: Any
) -> Trainer:
    """The trainer that the app's `train` would run on these rows, for timing single steps."""
    module, kind = APPS[app]
    flagfile = f"builtin:flags/{app}_reference.cfg"
    settings = training_settings(kind, flagfile, {"train_data": path, "dev_data": path, **keywords})
    run = Run(settings.pick(RunSettings), settings.pick(TrainingSettings), Cluster())
    splits = module.read_splits(settings, run, None)
    objective = module.new_objective(
        settings, run, splits._replace(train=splits.train[:max_rows]), None
    )
    return Trainer(objective, run.training, run.folder)
