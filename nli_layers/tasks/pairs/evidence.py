"""The sentences of a long premise that bear on a hypothesis."""

from collections.abc import Callable

import tensorflow as tf

from nli_layers.text.ragged import row_ids
from nli_layers.text.sentence_breaks import split_sentences

# A second sentence is taken if it matches this much more of the hypothesis than the first alone.
MIN_GAIN = 0.1
# It must be the first one's neighbour, or match this share of what that does.
RIVAL_SHARE = 0.75
# Of the hypothesis. It bounds the cost of comparing every token with every other.
MAX_COMPARED_TOKENS = 128

# From strings to their tokens' ids, and from ids to their embeddings.
ToIds = Callable[[tf.Tensor], tf.RaggedTensor]
Embed = Callable[[tf.Tensor], tf.Tensor]


def find_evidence(
    premises: tf.Tensor, hypotheses: tf.Tensor, long_premise: int, to_ids: ToIds, embed: Embed
) -> tf.Tensor:
    """Each premise or, if it has more than `long_premise` bytes, its one or two best sentences."""

    def of_row(row: tf.Tensor) -> tf.Tensor:
        sentences = split_sentences(premises[row])
        # The empty sentence stands in where there is no other.
        ids = to_ids(tf.concat([sentences, ["", hypotheses[row]]], axis=0))
        chosen = tf.boolean_mask(sentences, _choose(_matches(ids[:-1], ids[-1], embed))[:-1])
        return tf.strings.reduce_join(chosen, separator=" ")

    rows = tf.where(tf.strings.length(premises) > long_premise)
    evidence = tf.map_fn(of_row, rows[:, 0], fn_output_signature=tf.TensorSpec([], tf.string))
    return tf.tensor_scatter_nd_update(premises, rows, evidence)


def _matches(sentences: tf.RaggedTensor, hypothesis: tf.Tensor, embed: Embed) -> tf.Tensor:
    """`[sentences, hypothesis]`: for each token, its best cosine in each sentence."""

    def unit_vectors(ids: tf.Tensor) -> tf.Tensor:
        return tf.math.l2_normalize(tf.cast(embed(ids), tf.float32), axis=-1)

    different, which = tf.unique(sentences.values)
    wanted = unit_vectors(hypothesis[:MAX_COMPARED_TOKENS])
    cosines = tf.gather(tf.matmul(unit_vectors(different), wanted, transpose_b=True), which)
    best = tf.math.unsorted_segment_max(cosines, row_ids(sentences), sentences.nrows())
    return tf.nn.relu(best)


def _choose(matches: tf.Tensor) -> tf.Tensor:
    """Whether each sentence is the one that matches most, or the one that adds most to that."""
    # A token that most sentences have, such as `the`, tells little.
    weights = 1 - tf.reduce_mean(matches, axis=0)
    weights = tf.math.divide_no_nan(weights, tf.reduce_sum(weights))
    scores, numbers = tf.linalg.matvec(matches, weights), tf.range(tf.shape(matches)[0])
    first = tf.argmax(scores, output_type=tf.int32)
    # Otherwise the one word in which a false claim differs would fetch any sentence that has it.
    is_related = (tf.abs(numbers - first) == 1) | (scores >= RIVAL_SHARE * scores[first])
    gains = tf.where(is_related, tf.linalg.matvec(tf.nn.relu(matches - matches[first]), weights), 0)
    second = tf.argmax(gains, output_type=tf.int32)
    return (numbers == first) | ((numbers == second) & (gains > MIN_GAIN))
