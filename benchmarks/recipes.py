"""The apps' reference recipes, as plain Keras models. This needs no TensorFlow."""

import keras

from nli_apps import autosum, autosum_model, command_line, snli, snli_model
from nli_layers.training.settings import settings_from

APPS = {"snli": snli, "autosum": autosum}


def reference_options(app: str, *arguments: str) -> command_line.Options:
    flagfile = f"--flagfile=builtin:flags/{app}_reference.cfg"
    return command_line.parse(
        APPS[app].define_flags(), "", [flagfile, "--train_data=-", *arguments]
    )


def reference_model(app: str, vocabulary_size: int) -> keras.Model:
    options = vars(reference_options(app))
    if app == "snli":
        design = settings_from(options, snli_model.Architecture)
        return snli_model.build_model(design, vocabulary_size, label_count=3)
    return autosum_model.build_model(
        settings_from(options, autosum_model.Architecture), vocabulary_size, None
    )
