import json

import pytest

from nli_layers.errors import InputError
from nli_layers.tasks.pairs.labels import NLI_LABELS
from nli_layers.tasks.pairs.training_data import read_training_pairs
from tests.shipped import READERS

PAIRS = "id,premise,hypothesis,label\na,p,h,entailment\nb,p,i,-\nc,p,j,\n"
CHANCES = [(0.1, 0.2, 0.7), (0.6, 0.3, 0.1), (0.2, 0.5, 0.3)]
VERDICTS = ["contradiction", "entailment", "neutral"]


def lines(results):
    return "".join(json.dumps(result) + "\n" for result in results)


def listed(order=(0, 1, 2), ids="abc"):
    return lines(
        {"id": row_id, "label": label, "probabilities": [probabilities[n] for n in order]}
        for row_id, label, probabilities in zip(ids, VERDICTS, CHANCES, strict=False)
    )


def read(tmp_path, teacher, pairs=PAIRS, labels=NLI_LABELS):
    (tmp_path / "pairs").write_text(pairs)
    (tmp_path / "teacher").write_text(teacher or "")
    path = str(tmp_path / ("teacher" if teacher else "pairs"))
    [rows], labels = read_training_pairs(READERS["snli"], [tmp_path / "pairs"], [path], labels)
    return rows, labels


@pytest.mark.parametrize(
    "teacher",
    [
        listed(),
        listed(order=(2, 0, 1)),
        "Probability Neutral;probability_contradiction;probability_entailment\n"
        "0,2;0,7;0,1\n0,3;0,1;0,6\n0,5;0,3;0,2\n",
        "probabilities\n" + "".join(f'"{list(probabilities)}"\n' for probabilities in CHANCES),
    ],
    ids=["predict's", "another order", "a spreadsheet's", "pandas's"],
)
def test_a_teacher_stands_beside_a_gold_label_or_in_its_place(tmp_path, teacher):
    rows, _ = read(tmp_path, teacher)
    assert [row.teacher for row in rows] == list(map(pytest.approx, CHANCES))
    assert [(row.target, row.unlabelled) for row in rows] == [
        ("entailment", False),
        ("entailment", True),
        ("neutral", True),
    ]


def test_a_training_file_may_hold_its_own_probabilities(tmp_path):
    row = {"premise": "p", "hypothesis": "h", "label": "neutral", "probabilities": CHANCES[0]}
    [row], _ = read(tmp_path, None, lines([row]))
    assert (row.target, row.teacher) == ("neutral", pytest.approx(CHANCES[0]))


@pytest.mark.parametrize("first_label", ["", "neutral"])
def test_the_teacher_names_the_labels_that_the_gold_ones_lack(tmp_path, first_label):
    pairs = f"premise,hypothesis,label\np,h,{first_label}\np,i,\np,j,\n"
    assert read(tmp_path, listed(), pairs, labels=[])[1] == list(NLI_LABELS)


@pytest.mark.parametrize(
    ("teacher", "message"),
    [
        (listed(ids="ab"), "2 results for 3 training rows"),
        (listed(ids="acb"), "line 2 is for id c"),
        (listed().replace("0.7", "2.7"), "line 1: expected probabilities"),
        (listed().replace("0.1, 0.2, 0.7", "0.3, 0.7"), "line 1: expected probabilities"),
        (listed().replace("0.7", "NaN"), "line 1: expected probabilities"),
        (listed().replace("neutral", "entailment"), "cannot tell which"),
    ],
)
def test_a_teacher_that_does_not_fit_is_refused(tmp_path, teacher, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, teacher)


def test_labels_that_differ_in_a_sign_have_a_column_each(tmp_path):
    teacher = "probability_A-,probability_A,probability_-1,probability_1\n0.1,0.2,0.3,0.4\n"
    [row], _ = read(tmp_path, teacher, "premise,hypothesis\np,h\n", ["1", "-1", "A", "A-"])
    assert row.teacher == pytest.approx((0.4, 0.3, 0.2, 0.1))
