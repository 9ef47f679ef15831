"""The presets and samples that ship with the apps."""

from nli_layers.data.chats import CHAT_COLUMNS, chat_row
from nli_layers.data.pairs import PAIR_COLUMNS, pair_row
from nli_layers.data.rows import RowReader
from tests.manual import ROOT

PRESETS, SAMPLES, FLAGS = (ROOT / "apps" / name for name in ("presets", "samples", "flags"))
READERS = {
    "snli": RowReader(PAIR_COLUMNS, "label", pair_row),
    "autosum": RowReader(CHAT_COLUMNS, "summary", chat_row),
}


def sample(app, split):
    [path] = SAMPLES.glob(f"{app}_{split}.*")
    return path


def sample_pairs(app):
    return [row.texts for row in READERS[app].unlabelled(sample(app, "train"))]
