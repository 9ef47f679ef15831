import pytest

from nli_layers.evaluation.classification import (
    classification_metrics,
    classification_table,
    classification_tally,
)
from nli_layers.evaluation.table import print_table


def test_figures_match_a_hand_count():
    tally = classification_tally("aaaaaa", "aaaabb", [1.0] * 6)
    tally.update(classification_tally("bbbb", "bbbb", [0.5] * 4))
    metrics = classification_metrics(tally, ["b", "a", "c"])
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
    print_table(
        classification_table(
            classification_metrics(classification_tally(labels, labels, [1, 1]), labels)
        )
    )
    output = capsys.readouterr().out
    assert output.count("[red]x") == 2 and "\x1b" not in output
