"""Labelling texts without training: each label becomes a hypothesis (Yin and others 2019)."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from nli_layers.data.objects import column_values
from nli_layers.data.results import Result
from nli_layers.errors import InputError
from nli_layers.tasks.pairs.labels import ENTAILMENT, nli_meaning

DEFAULT_TEMPLATE = "This text is about {}."

Predict = Callable[[Collection[Any], Collection[Any]], list[Result]]


def classify(
    predict: Predict,
    model_labels: Sequence[str],
    texts: Collection[Any],
    labels: Sequence[str],
    template: str,
) -> list[Result]:
    """A label's probability is its share of the text's probabilities of entailment."""
    texts, hypotheses = column_values(texts), _hypotheses(labels, template)
    meanings = list(map(nli_meaning, model_labels))
    if ENTAILMENT not in meanings:
        raise InputError(
            f"classify needs a model with the label entailment, not {', '.join(model_labels)}."
        )
    results = predict([text for text in texts for _ in labels], hypotheses * len(texts))
    rows = (results[start : start + len(labels)] for start in range(0, len(results), len(labels)))
    return [_choose(row, list(labels), meanings.index(ENTAILMENT)) for row in rows]


def _hypotheses(labels: Sequence[str], template: str) -> list[str]:
    if isinstance(labels, str) or len({x.strip() for x in labels} - {""}) < max(len(labels), 2):
        raise InputError(f"`labels` takes two or more different names. Received: {labels!r}")
    if "{}" not in template:
        raise InputError(f"`template` needs {{}} where a label goes. Received: {template!r}")
    return [template.replace("{}", label) for label in labels]


def _choose(results: Sequence[Result], labels: list[str], column: int) -> Result:
    """From one text's result for each label."""
    truncated = any(result["truncated"] for result in results)
    if errors := [result["error"] for result in results if "error" in result]:
        error = errors[0].replace("the premise", "the text").replace("the hypothesis", "a label")
        equal = [1 / len(labels)] * len(labels)
        unanswered = {"label": "", "probabilities": equal, "truncated": truncated, "evidence": ""}
        return unanswered | {"error": error}
    entailed = [max(result["probabilities"][column], 1e-30) for result in results]
    best = entailed.index(max(entailed))
    return {
        "label": labels[best],
        "probabilities": [float(f"{each / sum(entailed):.7g}") for each in entailed],
        "truncated": truncated,
        "evidence": results[best]["evidence"],
    }
