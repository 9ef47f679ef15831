"""Text, model and decoding together: raw strings in, results out."""

from nli_layers.tasks.pairs.classifier import PairClassifier
from nli_layers.tasks.summaries.summarizer import Summarizer

__all__ = ["PairClassifier", "Summarizer"]
