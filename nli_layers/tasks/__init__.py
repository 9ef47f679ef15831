"""Text, model and decoding together: raw strings in, results out."""

from nli_layers.tasks.pair_classifier import PairClassifier
from nli_layers.tasks.summarizer import Summarizer

__all__ = ["PairClassifier", "Summarizer"]
