"""Step functions whose best sequences can be found by hand or by brute force."""

import itertools

import numpy as np
from keras import ops

from nli_layers import BeamSearchDecoder
from tests.layers.arrays import normal, softmax, to_numpy, to_tensors

START, END, A, B = 0, 1, 2, 3
VOCAB, LENGTH, SOURCE, WIDTH = 4, 4, 3, 5


def table_search(rows, calls=None, kind=BeamSearchDecoder, prompt=None, **options):
    """Searches a chain whose next-token probabilities are `rows[token]`."""
    with np.errstate(divide="ignore"):
        table = to_tensors(np.log(np.float32([rows.get(token, [0.25] * 4) for token in range(4)])))

    def step(ids, state, constants):
        if calls is not None:
            calls.append(ids)
        return ops.take(table, ids, axis=0), state

    search = kind(step, **{"start_id": START, "end_id": END, "max_length": 6} | options)
    prefix = {} if prompt is None else {"prefix": to_tensors(np.int32([prompt]))}
    found = to_numpy(search(ops.zeros((1, 1)), **prefix))
    sequences = [list(ids[:n]) for ids, n in zip(found.ids[0], found.lengths[0], strict=True)]
    return sequences, found.scores[0]


class RandomModel:
    """A recurrent model with nested state and attention, for the search and in NumPy."""

    def __init__(self, seed, rows=2):
        random = np.random.default_rng(seed)
        shapes = (VOCAB, WIDTH), (WIDTH, WIDTH), (WIDTH, VOCAB)
        self.weights = [normal(random, *shape) for shape in shapes]
        self.first, self.memory = normal(random, rows, WIDTH), normal(random, rows, SOURCE, WIDTH)
        self.mask = np.arange(SOURCE) < SOURCE - np.arange(rows)[:, None] % 2

    def step(self, ids, state, constants):
        embedding, recurrence, output = to_tensors(self.weights)
        hidden = ops.tanh(ops.take(embedding, ids, axis=0) + state["hidden"] @ recurrence)
        total = state["history"][0] + hidden
        scores = ops.sum(constants["memory"] * hidden[:, None], axis=-1)
        attention = ops.softmax(ops.where(constants["mask"], scores, -1e9))
        return (hidden + total / 2) @ output, {"hidden": hidden, "history": (total,)}, attention

    def inputs(self, rows=slice(None)):
        state = {"hidden": self.first[rows], "history": (0 * self.first[rows],)}
        return to_tensors((state, {"memory": self.memory[rows], "mask": self.mask[rows]}))

    def search(self, rows=slice(None), max_length=LENGTH, **options):
        search = BeamSearchDecoder(self.step, START, END, max_length, **options)
        return to_numpy(search(*self.inputs(rows)))

    def after(self, prompts):
        """The inputs once all but the last token of each row's prompt have been read."""
        embedding, recurrence, _ = self.weights
        hidden, total = self.first.copy(), 0 * self.first
        for row, prompt in enumerate(prompts):
            for token in prompt[:-1]:
                hidden[row] = np.tanh(embedding[token] + hidden[row] @ recurrence)
                total[row] += hidden[row]
        return to_tensors({"hidden": hidden, "history": (total,)}), self.inputs()[1]

    def forced(self, row, tokens, prompt=()):
        """The log-probabilities and the attention after the prompt and after each of `tokens`."""
        prompt = prompt or [START]
        embedding, recurrence, output = self.weights
        hidden, total, log_probs, attention = self.first[row], 0, [], []
        for token in (*prompt, *tokens):
            hidden = np.tanh(embedding[token] + hidden @ recurrence)
            total = total + hidden
            log_probs.append(np.log(softmax((hidden + total / 2) @ output)))
            attention.append(softmax(self.memory[row, self.mask[row]] @ hidden))
        return np.array(log_probs[len(prompt) - 1 :]), np.array(attention[len(prompt) - 1 :])

    def score(self, row, tokens, prompt=(), length_penalty=0, length_form="power", **options):
        log_probs, attention = self.forced(row, tokens[:-1], prompt)
        total = 0
        for count, token in enumerate(tokens):
            before = [*prompt, *tokens[:count]]
            factor = options.get("repetition_penalty", 1) if token in before else 1
            total += factor * log_probs[count, token]
            if "adjust" in options and before:
                total += BONUSES[before[-1], token]
        base = len(tokens) if length_form == "power" else (5 + len(tokens)) / 6
        covered = np.log(np.minimum(attention.sum(axis=0), 1)).sum()
        return total / base**length_penalty + options.get("coverage_penalty", 0) * covered


# For a token after another. Some raise a sequence's sum, and one is a ban.
BONUSES = np.float32([[0, 0, 2, 0], [0, 0, 0, 0], [-1, 0, 0, 3], [0, -1e9, 2.5, 0]])


def add_bonuses(log_probs, ids, position):
    last = ops.take(ids, ops.maximum(position - 1, 0)[None], axis=1)
    bonuses = ops.take(to_tensors(BONUSES), ops.maximum(last[:, 0], 0), axis=0)
    return log_probs + ops.where(last >= 0, bonuses, 0.0)


def legal_sequences(prompt=(), end_id=(END,), min_length=0, no_repeat_ngram=0, banned_ids=(), **_):
    words = [token for token in range(VOCAB) if token not in (*end_id, *banned_ids)]
    n = no_repeat_ngram or 99
    for count in range(min_length, LENGTH + 1):
        for body in itertools.product(words, repeat=count):
            for tokens in sorted({(*body, end)[:LENGTH] for end in end_id}):
                whole = (*prompt, *tokens)
                grams = [whole[start : start + n] for start in range(len(whole) - n + 1)]
                new = range(max(len(prompt) - n + 1, 0), len(grams))
                if not any(grams[number] in grams[:number] for number in new):
                    yield list(tokens)
