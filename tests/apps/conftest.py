import importlib
import logging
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
