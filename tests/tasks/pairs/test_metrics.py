import pytest

from nli_layers.data.rows import Row
from nli_layers.evaluation.table import print_table
from nli_layers.tasks.pairs.metrics import PairScorer


def add(scorer, gold, predicted, confidence):
    rest = (1 - confidence) / (len(scorer.labels) - 1)
    results = [
        {
            "label": label,
            "probabilities": [confidence if x == label else rest for x in scorer.labels],
        }
        for label in predicted
    ]
    scorer.add([Row(("", ""), label) for label in gold], results)


def test_metrics_match_a_hand_count():
    scorer = PairScorer(["b", "a", "c"], [])
    add(scorer, "aaaaaa", "aaaabb", 1.0)
    add(scorer, "bbbb", "bbbb", 0.5)
    metrics = scorer.metrics()
    # Too sure by two rows in one bin, and too unsure by two in another.
    assert metrics["calibration_error"] == pytest.approx(0.4)
    assert (metrics["rows"], metrics["accuracy"]) == (10, 0.8)
    # Wilson: (0.8 + z²/20 ± z √(0.016 + z²/400)) / (1 + z²/10).
    assert metrics["accuracy_interval"] == pytest.approx([0.4902, 0.9433], abs=1e-4)
    assert metrics["confusion"] == [[4, 0, 0], [2, 4, 0], [0, 0, 0]]
    expected = {"precision": 2 / 3, "recall": 1, "f1": 0.8, "rows": 4}
    assert metrics["classes"]["b"] == pytest.approx(expected)


def test_labels_stay_text_on_the_terminal(capsys):
    labels = ["[red]x", "\x1b[2J"]
    scorer = PairScorer(labels, [])
    add(scorer, labels, labels, 1.0)
    print_table(scorer.table(scorer.metrics()))
    output = capsys.readouterr().out
    assert output.count("[red]x") == 2 and "\x1b" not in output
