import random

import pytest

from nli_layers.tasks.pairs import edits


def outcomes(edit, text):
    return {edit(text, random.Random(seed)) for seed in range(300)}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Items cannot be sold.", {"Items can be sold."}),
        ("It won’t open.", {"It will open."}),
        ("It isn't red.", {"It is red."}),
        ("It is not red.", {"It is red."}),
        ("It is red.", {"It is not red.", "It isn't red."}),
        ("It can go.", {"It can not go.", "It cannot go.", "It can't go."}),
        ("It has a lid.", {"It has no lid.", "It does not have a lid."}),
        ("Ann walked.", {"Ann never walked."}),
        ("Nothing notable.", {"Nothing notable."}),
    ],
)
def test_negations(text, expected):
    assert outcomes(edits.negated, text) == expected


def test_a_number_changes_by_one_digit_or_by_the_order_of_two():
    one_digit = {f"${n}.2" for n in "12356789"} | {f"$4.{n}" for n in "13456789"}
    assert outcomes(edits.renumbered, "$4.2") == one_digit | {"$2.4"}
    assert outcomes(edits.renumbered, "a million") == {"a hundred", "a thousand", "a billion"}
    assert outcomes(edits.renumbered, "none") == {"none"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ann Lee hired Bob.", "Bob hired Ann Lee."),
        ("The dog chases a cat.", "The cat chases a dog."),
        ("Ann married Bob.", "Ann married Bob."),
        ("Ann and Bob left.", "Ann and Bob left."),
    ],
)
def test_roles_are_swapped_only_where_that_matters(text, expected):
    assert outcomes(edits.with_roles_swapped, text) == {expected}


def test_a_shortened_sentence_ends_before_a_clause_or_a_phrase():
    assert outcomes(edits.shortened, "In May, we met in Rome, but left.") == {
        "In May, we met.",
        "In May, we met in Rome.",
    }
