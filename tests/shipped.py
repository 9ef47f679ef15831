"""The presets and samples that ship with the apps."""

from nli_layers.tasks.pairs.reading import pair_reader
from nli_layers.tasks.summaries.reading import chat_reader
from tests.manual import ROOT

PRESETS, SAMPLES, FLAGS = (ROOT / "apps" / name for name in ("presets", "samples", "flags"))
READERS = {"snli": pair_reader(), "autosum": chat_reader()}


def sample(app, split):
    [path] = SAMPLES.glob(f"{app}_{split}.*")
    return path


def sample_pairs(app):
    return [row.texts for row in READERS[app].unlabelled(sample(app, "train"))]
