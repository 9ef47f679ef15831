"""The competition's score, as a graph op."""

import tensorflow as tf
import tensorflow_text

BETA = 1.2


def competition_f(summaries: tf.RaggedTensor, references: tf.RaggedTensor) -> tf.Tensor:
    """Each row's ROUGE-L F over code points, from 0 to 1."""
    scores = tensorflow_text.metrics.rouge_l(summaries, references, 1 / (1 + BETA**2)).f_measure
    # An empty text has no precision or no recall.
    return tf.where(scores > 0, scores, 0.0)
