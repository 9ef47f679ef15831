"""`BeamSearchDecoder` against keras-hub's `BeamSampler`, on the autosum preset's own step.

python -m benchmarks.beam_search AUTOMASTER_DEV

Both are compiled with `tf.function`, start from the same encoded rows, and look for the likeliest
summary, since `BeamSampler` has no length penalty.
"""

import functools
import itertools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.harness import Job, compare

ROWS, MAX_LENGTH = 32, 64
BEAMS, BATCH_SIZES = (3, 5), (1, 32)

# From a task, a beam width, whether it may end early and an `Encoded` to ids `[batch, MAX_LENGTH]`.
Search = Callable[[Any, int, bool, Any], Any]


def our_search(task: Any, width: int, may_end: bool, source: Any) -> Any:
    from nli_layers import BeamSearchDecoder

    decoder, vocabulary = task.model.get_layer("decoder"), task.vocabulary
    search = BeamSearchDecoder(
        decoder,
        vocabulary.begin_id,
        vocabulary.end_id,
        MAX_LENGTH,
        width,
        min_length=0 if may_end else MAX_LENGTH,
        drop_finished=True,
    )
    return search(*decoder.start(source, MAX_LENGTH)).ids[:, 0]


def peer_search(task: Any, width: int, may_end: bool, source: Any) -> Any:
    import keras_hub
    import tensorflow as tf

    decoder, vocabulary = task.model.get_layer("decoder"), task.vocabulary
    state, constants = decoder.start(source, MAX_LENGTH)

    # The constants stay outside the cache, so that the peer's beams share them too.
    def step(prompt: Any, cache: Any, index: Any) -> tuple[Any, None, Any]:
        log_probs, cache, _ = decoder.step(prompt[:, index - 1], cache, constants)
        return log_probs, None, cache

    prompt = tf.one_hot([0] * source.memory.shape[0], MAX_LENGTH + 1, vocabulary.begin_id, 0)
    sampler = keras_hub.samplers.BeamSampler(width)
    end_id = vocabulary.end_id if may_end else -1
    return sampler(step, prompt, state, index=1, stop_token_ids=[end_id])[:, 1:]


def side(search: Search, path: Path) -> dict[str, Job]:
    import numpy as np
    import tensorflow as tf

    from benchmarks.flops import summary_flops
    from nli_layers.data.rows import sides
    from nli_layers.tasks import Summarizer
    from nli_layers.tasks.summaries.chats import read_chat
    from nli_layers.tasks.summaries.reading import chat_reader

    task = Summarizer.load()
    decoder, vocabulary = task.model.get_layer("decoder"), task.vocabulary
    rows = list(chat_reader().unlabelled(path))[:ROWS]
    question, answer = map(tf.constant, sides(rows))
    ids = task.generator.source_ids(read_chat(question, answer, task.format))
    # One length for all rows, since `BeamSampler` needs to know the size of the logits.
    whole = task.parts.encode({name: x.to_tensor() for name, x in ids.items()})
    source_tokens = float(np.mean(ids["source"].row_lengths()))

    def job(width: int, size: int, may_end: bool = True) -> Job:
        compiled = tf.function(functools.partial(search, task, width, may_end), autograph=False)
        batches = [
            tf.nest.map_structure(lambda x, n=n: x[n : n + size], whole)
            for n in range(0, ROWS, size)
        ]
        found = np.concatenate(list(map(compiled, batches)))
        is_end = (found == vocabulary.end_id) & may_end
        real = np.cumsum(is_end, axis=1) - is_end == 0
        marked = np.pad(found, ((0, 0), (1, 0)), constant_values=vocabulary.begin_id)
        score = (decoder.log_likelihood(tf.constant(marked), whole)[0].numpy() * real).sum() / ROWS
        encoding, both = (
            summary_flops(task.model, source_tokens, n) for n in (0, real.sum() / ROWS)
        )
        return Job(
            lambda: [compiled(batch).numpy() for batch in batches],
            ROWS,
            ROWS * width * (both - encoding),
            f"log-probability {score:.2f} at {real.sum() / ROWS:.1f} tokens",
        )

    cases = itertools.product(BEAMS, BATCH_SIZES)
    jobs = {f"beam {width}, batches of {size}": job(width, size) for width, size in cases}
    # With no end token neither side can stop early, which shows the cost of a step.
    for size in BATCH_SIZES:
        jobs[f"beam 3, batches of {size}, {MAX_LENGTH} steps"] = job(3, size, may_end=False)
    return jobs


def main(path: str) -> None:
    compare(*(functools.partial(side, search, Path(path)) for search in (our_search, peer_search)))


if __name__ == "__main__":
    main(*sys.argv[1:])
