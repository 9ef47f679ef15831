import functools
import string
from pathlib import Path

import pytest

from nli_layers.tasks.task import Task
from tests.apps.running import run_command
from tests.manual import ROOT

LOAD = Task.load.__func__
load_once = functools.cache(LOAD)


@pytest.fixture(autouse=True)
def shipped_models_load_once(monkeypatch):
    """Those in the repository never change, and each would be traced again in every test."""

    def load(kind, folder=None):
        path = Path(folder or ROOT / "apps/presets" / kind.name).resolve()
        return load_once(kind, path) if path.is_relative_to(ROOT) else LOAD(kind, folder)

    monkeypatch.setattr(Task, "load", classmethod(load))


@pytest.fixture
def folder(monkeypatch, tmp_path):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def command(folder):
    return run_command


@pytest.fixture
def no_report(monkeypatch):
    """For runs that are about something else: drawing takes longer than their training."""
    monkeypatch.setattr("nli_layers.tasks.assess.write_report", lambda *_: None)
    for task in ("PairClassifier", "Summarizer"):
        monkeypatch.setattr(f"nli_layers.tasks.{task}.heat_maps", lambda *_: [])


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    """A keras-hub preset folder, with random weights and room for 21 tokens."""
    import keras_hub

    folder = tmp_path_factory.mktemp("bert")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"换检查", *string.punctuation]
    tokens += [start + c for c in string.ascii_lowercase + string.digits for start in ("", "##")]
    backbone = keras_hub.models.BertBackbone(len(tokens), 2, 2, 8, 16, max_sequence_length=21)
    backbone.save_to_preset(str(folder))
    keras_hub.tokenizers.BertTokenizer(tokens, lowercase=True).save_to_preset(str(folder))
    return folder, tokens, backbone
