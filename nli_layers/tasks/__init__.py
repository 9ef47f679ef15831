"""Text, model and decoding together: raw strings in, results out."""

from nli_layers.tasks.pair_classifier import PairClassifier

__all__ = ["PairClassifier"]
