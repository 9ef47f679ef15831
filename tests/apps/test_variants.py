"""Each variant in docs/results.md learns a small task, and solves rows that it has not seen."""

import itertools
import random

import numpy as np
import pytest

from nli_apps.flag_parsing import parse
from tests.apps.running import SETTINGS, steps, trainer

FAST = {"learning_rate": 0.01, "schedule": "linear", "dropout": 0, "batch_size": 32}


def held_out_results(app, rows, flags, **settings):
    """Trains on all but 40 rows, and gives those beside their results."""
    random.Random(0).shuffle(rows)
    variant, *_ = parse(SETTINGS[app], flags.split())
    flagfile = f"builtin:flags/{app}_reference.cfg"
    run = trainer(app, rows[40:], flagfile, **FAST | settings | variant)
    steps(run)
    first, second, targets = zip(*rows[:40], strict=True)
    return np.array(targets), run.objective.task.predict(first, second)


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--architecture=last_state",
        "--architecture=mean_pooling",
        "--attention_heads=4",
        "--attention_scale=1",
        "--architecture=esim --attention_scale=1",
        "--enhance_terms=x,aligned",
        "--encoder=transformer",
        "--architecture=convolutional --optimizer=muon",
    ],
)
def test_a_pair_model_learns_which_sentence_has_the_larger_number(flags):
    """Either sentence alone gives 80% at best."""
    numbers, verbs = ["two", "three", "four", "five", "six"], ["run", "eat", "sit", "hide"]
    rows = [
        (f"I see {numbers[a]} dogs {verb}.", f"{numbers[b]} cats {other}.", str(a > b))
        for a, b in itertools.permutations(range(5), 2)
        for verb, other in itertools.product(verbs, verbs)
    ]
    sizes = {"units": 8, "embedding_width": 8, "head_units": 16, "head_dropout": 0}
    labels, results = held_out_results("snli", rows, flags, epochs=20, **sizes)
    assert np.mean(labels == [result["label"] for result in results]) >= 0.9


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--noattention",
        "--architecture=lstm",
        "--tie_weights",
        "--noshared_vocabulary",
        "--pointer --coverage --coverage_weight=1",
        "--architecture=transformer --layers=1",
    ],
)
def test_a_generator_learns_to_name_the_part_that_the_answer_names(flags):
    rows = [
        (f"My {car} {fault}", f"{opening} the {part} {advice}", f"replace {part}")
        for car, fault, opening, part, advice in itertools.product(
            ["van", "car"],
            ["stalls", "rattles", "leaks"],
            ["I think", "Well", "It seems that"],
            ["pump", "belt", "hose", "plug"],
            ["is worn", "failed", "needs work"],
        )
    ]
    sizes = {"units": 12, "embedding_width": 16, "attention_units": 8, "max_length": 4}
    forced = {"teacher_forcing": 1, "final_teacher_forcing": 1}
    summaries, results = held_out_results("autosum", rows, flags, epochs=60, **sizes | forced)
    # Guessing gives a quarter.
    assert np.mean(summaries == [result["summary"] for result in results]) >= 0.75
