"""The manual's examples work, and it names nothing that does not exist."""

import json
import re
import shlex

import pytest

from nli_apps import cli
from nli_apps.settings.schema import settings_in
from nli_layers.tasks import PairClassifier, Summarizer
from tests.apps.running import SETTINGS
from tests.manual import ROOT, python_blocks

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("apps/presets/*/README.md")]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def test_the_python_example_runs():
    scope = {}
    exec(python_blocks("docs/python.md")[0], scope)
    assert scope["labels"][0]["label"] == "entailment"
    assert scope["labels"][0]["probabilities"][0] > 0.8
    [result] = scope["summaries"]
    # Any weights quote the one sentence; random ones score it 0.22.
    assert "更换刹车片" in result["summary"] and result["score"] > 0.25


def test_every_command_is_accepted(monkeypatch):
    monkeypatch.chdir(ROOT)
    text = "\n".join(page.read_text("utf-8") for page in PAGES).replace("\\\n", " ")
    commands = re.findall(r"^(?:python apps/|nli-)(snli|autosum)(?:\.py)? (.*)", text, re.MULTILINE)
    assert len(commands) > 10
    for name, line in commands:
        arguments = shlex.split(line, comments=True)
        cli.read_command(SETTINGS[name], arguments)


def test_the_curl_examples_name_the_serving_inputs():
    text = (ROOT / "docs/serving.md").read_text("utf-8")
    found = re.findall(r"models/(\w+):predict \\\n +-d '(.*)'", text)
    sent = {name: list(json.loads(body)["instances"][0]) for name, body in found}
    assert sent == {kind.name: list(kind.example) for kind in (PairClassifier, Summarizer)}


@each_page
def test_flags_and_links_exist(page):
    text = page.read_text("utf-8")
    names = {name for kind in SETTINGS.values() for name, _, _ in settings_in(kind)}
    flags = {"help", *names, *(f"no{name}" for name in names)}
    for script in (ROOT / "docs/teacher.py", *ROOT.glob("benchmarks/*.py")):
        flags |= set(re.findall(r'"--(\w+)"', script.read_text("utf-8")))
    flags |= {"rest_api_timeout_in_ms", "enable_batching", "batching_parameters_file"}
    assert set(re.findall(r"(?<![\w-])--([a-z]\w*)", text)) <= flags | {
        "flagfile",
        "logdir",
        "no",  # pip's --no-deps
    }
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
