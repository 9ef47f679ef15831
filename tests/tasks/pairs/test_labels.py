import logging

import pytest

from nli_layers.errors import InputError
from nli_layers.tasks.pairs.labels import NLI_LABELS
from nli_layers.tasks.pairs.reading import pair_reader, scored_pairs
from nli_layers.tasks.pairs.training_data import read_training_pairs

E, N, C = NLI_LABELS
NOT = "not_entailment"


@pytest.fixture
def read(tmp_path):
    """Gives the labels to train on and the rows' targets; or, for a `model`, the rows to score."""

    def read(labels, model=None, start=(), names=(), label_map=(), skip=False):
        path = tmp_path / "rows.csv"
        lines = (x if "," in x else f"a,b,{x}" for x in labels)
        path.write_text("\n".join(["premise,hypothesis,label", *lines]), "utf-8")
        reader = pair_reader(names, label_map, skip_bad_rows=skip)
        if model:
            return list(scored_pairs(reader, path, "test", model, names))
        [rows], found = read_training_pairs(reader, [path], [], names, start)
        return found, targets(rows)

    return read


def targets(rows):
    return [row.target for row in rows]


@pytest.mark.parametrize(
    ("given", "labels", "expected"),
    [
        (["ｎeutral", "CONTRADICTION", "entailment"], [E, N, C], [N, C, E]),
        (["c", "e", "N"], [E, N, C], [C, E, N]),
        (["entails", "contradictory", "neutral", E], [E, N, C], [E, C, N, E]),
        (["Non-Entailment", "not entailment", "Entailment"], [E, NOT], [NOT, NOT, E]),
        (["SUPPORTS", "REFUTES", "NOT ENOUGH INFO"], [E, N, C], [E, C, N]),
        (["Yes", "No", "yes", "Yes"], ["No", "Yes"], ["Yes", "No", "Yes", "Yes"]),
        (["Y", "N"], ["N", "Y"], ["Y", "N"]),
        (["C", "E", "N", "A"], ["A", "C", "E", "N"], ["C", "E", "N", "A"]),
        (["A", "A-", "A+", "A–", "A-"], ["A", "A+", "A-"], ["A", "A-", "A+", "A-", "A-"]),
        (["+", "-", "0"], ["+", "-", "0"], ["+", "-", "0"]),
        (["+1", "-1"], ["+1", "-1"], ["+1", "-1"]),
        (["1-2", "12", "1.0"], ["1", "1-2", "12"], ["1-2", "12", "1"]),
    ],
)
def test_labels_come_from_the_data(read, given, labels, expected):
    assert read(given) == (labels, expected)


def test_rows_without_a_gold_label_are_dropped_and_counted(read, caplog):
    with caplog.at_level(logging.INFO):
        assert read(["-", "0", "-1", "1"])[1] == ["0", "1"]
    assert "2 train rows; 2 without a gold label dropped" in caplog.text
    assert read(["-", "-", E, C])[1] == [E, C]


@pytest.mark.parametrize("mark", ["-", "-1"])
def test_a_frequent_mark_is_not_dropped_without_asking(read, mark):
    given = [mark, "0", "1"] * 2
    with pytest.raises(InputError, match=f"line 2 and 1 more: the label {mark} may be a class"):
        read(given)
    assert read(given, names=given[:3])[1] == targets(read(given, model=given[:3])) == given
    assert read(given, names=["0", "1"])[1] == ["0", "1"] * 2


def test_a_typo_is_refused_with_its_line_or_skipped(read):
    with pytest.raises(InputError, match=r'line 5: unknown label "nuetral".*`skip_bad_rows`'):
        read([E, N, C, "nuetral"])
    assert read([E, N, C, "nuetral"], skip=True)[1] == [E, N, C]
    assert len(read([E, N, C] * 99 + ["nuetral"] * 2, model=NLI_LABELS, skip=True)) == 297


@pytest.mark.parametrize("skip", [False, True])
@pytest.mark.parametrize("model", [None, NLI_LABELS])
@pytest.mark.parametrize(
    "rows",
    [
        [E, N, C, "other", "other"],
        [E, N, C] * 999 + ["rare"] * 10,
        [E, N, C, "v", "w", "x"],
        [E, N, f",b,{C}", f",b,{C}"],
    ],
    ids=["unknown", "rare", "many", "empty"],
)
def test_a_whole_class_is_never_skipped_and_no_error_advises_it(read, rows, model, skip):
    with pytest.raises(InputError, match="A whole class is never skipped") as error:
        read(rows, model, skip=skip)
    assert "skip_bad_rows" not in str(error.value)


def test_a_flag_maps_any_other_label(read):
    label_map = ["Yes:entailment", "no:contradiction", "?:-"]
    assert targets(read(["yes", "NO", "?"], NLI_LABELS, label_map=label_map)) == [E, C]


def test_numbers_are_named_by_the_user_and_never_guessed(read):
    for use in ({"model": NLI_LABELS}, {"start": NLI_LABELS}):
        with pytest.raises(InputError, match="Say what 0, 1 and so on mean with `label_names`"):
            read(["2", "0"], **use)
    assert targets(read(["2", "0"], NLI_LABELS, names=NLI_LABELS)) == [C, E]
    assert read(["1", "0"], start=NLI_LABELS, names=["0", "1"])[0] == ["0", "1"]
    assert read(["1", "0"], start=["0", "1", "2"])[0] == ["0", "1"]


@pytest.mark.parametrize(
    ("given", "options", "expected"),
    [
        ([E, NOT], {}, [E, NOT]),
        (["E", "N"], {}, [E, NOT]),
        (["entails", N], {}, [E, NOT]),
        (["0", "1"], {"names": [E, NOT]}, [E, NOT]),
        ([E, N], {"names": NLI_LABELS}, [E, N]),
        ([E, C], {}, [E, C]),
        ([E, N, C], {"model": [E, NOT]}, [E, NOT, NOT]),
        ([E, N, C], {"model": ["c", "e", "n"]}, ["e", "n", "c"]),
    ],
)
def test_a_file_is_scored_in_the_classes_that_it_and_the_model_share(
    read, given, options, expected
):
    rows = read(given, **{"model": NLI_LABELS} | options)
    assert targets(rows) == expected
