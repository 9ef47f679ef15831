import numpy as np
import pytest

from nli_layers.tasks.pairs.augmentation import KINDS, PairMaker

PAIRS = [
    ("Red cars stop.", "Cars are red."),
    ("Red cars stop.", "Nothing moves."),
    ("Blue boats go.", "Boats stop."),
]
# Only these have neighbours: each other.
MAKER = PairMaker(PAIRS, ["red", "blue", "green"], np.float32([[1, 0], [1, 1], [1, 0.1]]))


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (
            "edited",
            {
                ("Red cars stop.", "Cars are blue."),
                ("Blue cars stop.", "Cars are red."),
                ("Blue cars stop.", "Cars are blue."),
                ("Blue cars stop.", "Nothing moves."),
                ("Red boats go.", "Boats stop."),
            },
        ),
        ("other", {("Red cars stop.", "Boats stop.")}),
        (
            "swapped",
            {(b, a) for a, b in PAIRS}
            | {("Cars are red.", "Nothing moves."), ("Nothing moves.", "Cars are red.")},
        ),
        (
            "one_word",
            {
                (f"{a} {rest}", f"{b} {rest}")
                for a, b in (("Red", "Blue"), ("Blue", "Red"))
                for rest in ("cars stop.", "boats go.")
            },
        ),
    ],
)
def test_asked_for_too_many_it_gives_each_possible_pair_once(kind, expected):
    assert sorted(MAKER.new_pairs(kind, 100, seed=0)) == sorted(expected)


@pytest.mark.parametrize("kind", KINDS)
def test_asking_for_more_keeps_the_first_pairs(kind):
    pairs = [
        *PAIRS,
        ("Ann hired Bob in May, and has two red cars.", "Bob is paid by Ann."),
        ("Sue called Tom on Monday, and left.", "Tom has three blue boats."),
    ]
    maker = PairMaker(pairs, ["red", "blue"], np.float32([[1, 0], [1, 1]]))
    fewer, more = (list(maker.new_pairs(kind, count, seed=3)) for count in (2, 4))
    assert (len(fewer), len(more)) == (2, 4) and fewer == more[:2]


def test_an_edit_is_made_on_one_side_of_the_row_or_of_a_sentence_and_its_copy():
    maker = PairMaker([("Ann walked.", "Bob runs.")], ["ann"], np.float32([[1]]))
    assert set(maker.new_pairs("negated", 100, seed=0)) == {
        ("Ann never walked.", "Bob runs."),
        ("Ann never walked.", "Ann walked."),
        ("Ann walked.", "Ann never walked."),
    }


def test_swapped_roles_always_stand_beside_the_sentence_that_they_contradict():
    maker = PairMaker([("Ann hired Bob in May.", "Bob works.")], ["ann"], np.float32([[1]]))
    assert set(maker.new_pairs("role", 100, seed=0)) == {
        ("Ann hired Bob in May.", "Bob hired Ann in May."),
        ("Ann hired Bob in May.", "Bob hired Ann."),
    }
