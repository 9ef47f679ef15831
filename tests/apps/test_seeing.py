"""`inspect`, `explain` and the report."""

import html.parser
import json
from pathlib import Path

import numpy as np

from nli_layers.evaluation.heat_maps import HeatMap
from nli_layers.evaluation.report import write_report
from nli_layers.evaluation.table import Table
from tests.manual import ROOT
from tests.shipped import sample


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)


def test_users_text_stays_text_in_a_page_that_needs_no_other_file(tmp_path):
    text = '<script src="x">$a$ & 机油</script>'
    heat_map = HeatMap.unpadded(text, [text, ""], ["换", text], [[0.01, 0.99], [0.5, 0.5]])
    history = [{"epoch": 1, "loss": 2.0}, {"epoch": 2, "loss": 1.0, "dev_loss": 1.5}]
    write_report(
        tmp_path / "r.html", text, [Table(text, [text], [[text]], text)], [heat_map], history
    )
    page = Page(tmp_path / "r.html")
    assert page.texts.count(text) == 9 and "loss" in page.texts
    assert not [tag for tag, _ in page.tags if tag in ("script", "link", "img", "image")]
    cells = [(a["x"], a["opacity"]) for tag, a in page.tags if tag == "rect" and "opacity" in a]
    assert cells == [("18", "0.99")]


def test_a_wide_map_keeps_the_columns_that_matter_and_all_the_weight():
    weights = np.full((1, 100), 0.005)
    weights[0, 50] = 0.505
    narrow = HeatMap("", ["x"], list(map(str, range(100))), weights).narrowed()
    assert narrow.columns == ["…", "48", "49", "50", "51", "52", "…"]
    np.testing.assert_allclose(narrow.weights, [[0.24, 0.005, 0.005, 0.505, 0.005, 0.005, 0.235]])


def test_explain_shows_which_word_each_word_was_compared_with(command):
    output = command("snli", "explain", "A man plays a guitar.", "A man plays a piano.").out
    [line] = [line.split() for line in output.splitlines() if line.split()[:1] == ["piano"]]
    assert line[1] == "guitar" and "contradiction" in output


def test_explain_draws_a_map_for_each_row(command):
    rows = f"--input={sample('autosum', 'dev')}"
    command("autosum", "explain", rows, "--decoding=beam", "--output=maps.html")
    page = Page("maps.html")
    assert [tag for tag, _ in page.tags].count("h3") == 6 and "车" in page.texts


def test_explain_reads_no_further_than_the_rows_that_it_shows(command):
    Path("rows.csv").write_text("premise,hypothesis\n" + "a,b\n" * 51 + "cut off")
    model = f"--model={ROOT}/tests/serving/stored/snli_format_1"
    errors = command("snli", "explain", model, "--input=rows.csv", "--output=maps.html").err
    assert (
        "first 50 rows" in errors and [tag for tag, _ in Page("maps.html").tags].count("h3") == 50
    )


def test_evaluate_reports_the_most_confident_mistake_first(command):
    rows = ["A dog runs.,A dog runs.,entailment", "A man plays.,A man plays well.,entailment"]
    rows += ["A woman is running.,A cat is sleeping on a sofa.,entailment"]
    Path("test.csv").write_text("\n".join(["premise,hypothesis,label", *rows]))
    command("snli", "evaluate", "--test_data=test.csv", "--report=report.html")
    texts = Page("report.html").texts
    assert "A dog runs." not in texts
    assert texts[texts.index("predicted") + 2] == "A woman is running."


def test_inspect_counts_what_is_in_the_files(command):
    long = "dog " * 60
    train = [
        "a dog,a cat,neutral",
        "A  dog,a cat,Entailment",
        f"{long},a ☃ ☃ ☃,neutral",
        "a,b,-",
        "a",
    ]
    Path("train.csv").write_text("\n".join(["premise,hypothesis,label", *train]), "utf-8")
    Path("test.csv").write_text("premise,hypothesis\nA DOG,a cat\nnew,row")
    arguments = ["--train_data=train.csv", "--test_data=test.csv", "--output=facts.json"]
    output, errors = command("snli", "inspect", *arguments)
    facts = json.loads(Path("facts.json").read_text())
    expected = {
        **{"rows": 5, "bad rows": 1, "rows without a target": 1, "duplicate rows": 1},
        **{"texts with several targets": 1, "label neutral": 2, "label entailment": 1},
        **{"premise tokens, longest": 60, "premise rows cut in training": 1},
        **{"premise tokens cut in training": 10 / 65, "hypothesis tokens unknown": 3 / 9},
    }
    assert {name: facts["train"][name] for name in expected} == expected
    assert facts["test"]["rows also in training"] == 1
    assert "rows also in training" in output and "train.csv, line 6" in errors


def test_inspect_says_what_cutting_a_chat_costs(command):
    Path("rows.csv").write_text("answer,summary\n检查一下再换机油,换机油", "utf-8")
    command(
        "autosum",
        "inspect",
        "--input=rows.csv",
        "--answer_characters=7",
        "--decoding=beam",
        "--output=facts.json",
    )
    facts = json.loads(Path("facts.json").read_text())["input"]
    shares = [facts[f"summary bigrams in the {part} source"] for part in ("whole", "cut")]
    assert facts["rows cut"] == 1 and np.allclose(shares, [1, 0.5])
