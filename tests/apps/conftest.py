import importlib
import logging
import string
import sys

import pytest


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs an app in this process, in an empty folder. Gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    for name in ("nli_layers", "nli_apps"):
        monkeypatch.setattr(logging.getLogger(name), "propagate", True)
        monkeypatch.setattr(logging.getLogger(name), "handlers", [])

    def run(app, *arguments, status=0):
        monkeypatch.setattr(sys, "argv", [app, *map(str, arguments)])
        try:
            importlib.import_module(f"nli_apps.{app}").main()
            actual = 0
        except SystemExit as stop:
            actual = stop.code
        captured = capsys.readouterr()
        assert actual == status, captured.err
        return captured

    return run


@pytest.fixture
def tiny_bert(tmp_path):
    """A keras-hub preset folder, with random weights and room for 21 tokens."""
    import keras_hub

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"换检查", *string.punctuation]
    tokens += [start + c for c in string.ascii_lowercase + string.digits for start in ("", "##")]
    backbone = keras_hub.models.BertBackbone(len(tokens), 2, 2, 8, 16, max_sequence_length=21)
    backbone.save_to_preset(str(tmp_path / "bert"))
    keras_hub.tokenizers.BertTokenizer(tokens, lowercase=True).save_to_preset(
        str(tmp_path / "bert")
    )
    return tmp_path / "bert", tokens, backbone
