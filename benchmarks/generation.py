"""`LanguageModelDecoder` on distilgpt2, against transformers or CTranslate2, all in float32.

python -m benchmarks.generation transformers
KERAS_BACKEND=jax python -m benchmarks.generation ctranslate2

Each side writes 32 new tokens with a beam of 4, from the same prompts of 8 tokens. They are of one
length because CTranslate2 would write fewer tokens for the longer ones.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Job, compare

MODEL, END_ID = "distilbert/distilgpt2", 50256
PROMPT_TOKENS, NEW_TOKENS, BEAM_WIDTH, BATCH_SIZES = 8, 32, 4, (1, 8)
PROMPTS = (
    "The city council met on Tuesday to discuss the plan for a",
    "My grandmother always said that the secret of good bread",
    "In the second half of the match, the home side began to",
    "To install the package, first open a terminal and",
    "Scientists have long wondered why some birds can",
    "It was a cold morning, and the harbour was full of boats that had",
    "The best way to cook rice is to rinse it",
    "Shares of the company fell sharply after it reported",
)

# From prompts' ids to the new tokens of each.
Generate = Callable[[list[list[int]]], Any]


def ours() -> Generate:
    import keras_hub

    from nli_layers import LanguageModelDecoder

    model = keras_hub.models.GPT2CausalLM.from_preset(f"hf://{MODEL}", preprocessor=None)
    decoder = LanguageModelDecoder(
        model, END_ID, NEW_TOKENS, beam_width=BEAM_WIDTH, min_length=NEW_TOKENS
    )

    def generate(prompts: list[list[int]]) -> Any:
        return decoder.predict_on_batch(np.array(prompts)).ids[:, 0]

    return generate


def transformers_peer() -> Generate:
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)

    def generate(prompts: list[list[int]]) -> Any:
        ids = torch.tensor(prompts)
        return model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            num_beams=BEAM_WIDTH,
            min_new_tokens=NEW_TOKENS,
            max_new_tokens=NEW_TOKENS,
            pad_token_id=END_ID,
        )[:, -NEW_TOKENS:]

    return generate


def ctranslate2_peer() -> Generate:
    import ctranslate2
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(MODEL).convert(f"{folder}/model")
        generator = ctranslate2.Generator(
            f"{folder}/model", compute_type="float32", intra_threads=len(os.sched_getaffinity(0))
        )

    def generate(prompts: list[list[int]]) -> Any:
        results = generator.generate_batch(
            [tokenizer.convert_ids_to_tokens(prompt) for prompt in prompts],
            beam_size=BEAM_WIDTH,
            min_length=NEW_TOKENS,
            max_length=NEW_TOKENS,
            include_prompt_in_result=False,
        )
        return [result.sequences_ids[0] for result in results]

    return generate


PEERS = {"transformers": transformers_peer, "ctranslate2": ctranslate2_peer}


def side(make: Callable[[], Generate]) -> dict[str, Job]:
    import huggingface_hub
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(
        huggingface_hub.hf_hub_download(MODEL, "tokenizer.json")
    )
    prompts, generate = [tokenizer.encode(text).ids[:PROMPT_TOKENS] for text in PROMPTS], make()

    def job(size: int) -> Job:
        found = generate(prompts[:size])
        note = (
            f"wrote {sum(map(len, found))} tokens, first {tokenizer.decode(list(found[0][:6]))!r}"
        )
        return Job(partial(generate, prompts[:size]), size, note=note)

    return {f"batches of {size}": job(size) for size in BATCH_SIZES}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    compare(partial(side, ours), partial(side, PEERS[parser.parse_args().peer]))
