"""The manual's examples work, and it names nothing that does not exist."""

import json
import re
import shlex

import pytest

from nli_apps import autosum, command_line, snli
from nli_layers.tasks import PairClassifier, Summarizer
from tests.manual import ROOT, python_blocks

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("apps/presets/*/README.md")]
APPS = {"snli": snli, "autosum": autosum}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def test_the_python_example_runs():
    scope = {}
    exec(python_blocks("docs/training.md")[0], scope)
    assert scope["labels"][0]["label"] == "entailment"
    assert "更换刹车片" in scope["summaries"][0]["summary"]


def test_every_command_is_accepted(monkeypatch):
    monkeypatch.chdir(ROOT)
    text = "\n".join(page.read_text("utf-8") for page in PAGES).replace("\\\n", " ")
    commands = re.findall(r"^(?:python apps/|nli-)(snli|autosum)(?:\.py)? (.*)", text, re.MULTILINE)
    assert len(commands) > 10
    for name, line in commands:
        arguments = shlex.split(line, comments=True)
        APPS[name].check(command_line.parse(APPS[name].define_flags(), "", arguments))


def test_the_curl_examples_name_the_serving_inputs():
    text = (ROOT / "docs/serving.md").read_text("utf-8")
    found = re.findall(r"models/(\w+):predict \\\n +-d '(.*)'", text)
    sent = {name: list(json.loads(body)["instances"][0]) for name, body in found}
    assert sent == {kind.name: list(kind.example) for kind in (PairClassifier, Summarizer)}


@each_page
def test_flags_and_links_exist(page):
    text = page.read_text("utf-8")
    flags = {
        prefix + f for app in APPS.values() for f in app.define_flags() for prefix in ("", "no")
    }
    flags |= set(re.findall(r'"--(\w+)"', (ROOT / "docs/teacher.py").read_text("utf-8")))
    flags |= {"rest_api_timeout_in_ms", "enable_batching", "batching_parameters_file"}
    assert set(re.findall(r"(?<![\w-])--([a-z]\w*)", text)) <= flags | {"flagfile", "logdir"}
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
