"""The autosum preset's export against another summariser, from raw strings to summaries.

python -m benchmarks.summaries CHATS [--peer=consensus|beam|textrank|MODEL_FOLDER]
"""

import argparse
import functools
import re
import statistics
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.harness import Job, compare

BATCH_SIZE, SINGLE_ROWS = 64, 50
LONG_CHATS = (2_000, 20_000)
TEXTRANK_SENTENCES = 3

Chats = Sequence[tuple[str, str]]


def jobs(
    summarise: Callable[[Chats], list[str]], chats: Chats, wanted: list[str]
) -> dict[str, Job]:
    """A long chat is several real ones, joined."""
    from nli_layers.tasks.summaries.metrics import competition_scores

    def in_batches() -> list[str]:
        batches = (chats[start : start + BATCH_SIZE] for start in range(0, len(chats), BATCH_SIZE))
        return [summary for batch in batches for summary in summarise(batch)]

    def one_by_one() -> None:
        for chat in chats[:SINGLE_ROWS]:
            summarise([chat])

    score = statistics.fmean(competition_scores(in_batches(), wanted))
    joined = "|".join(answer for _, answer in chats)
    return {
        f"batches of {BATCH_SIZE}": Job(in_batches, len(chats), note=f"scores {score:.2f}"),
        "one chat": Job(one_by_one, SINGLE_ROWS),
        **{
            f"one chat of {length:,} characters": Job(
                functools.partial(summarise, [(chats[0][0], joined[:length])]), 1, repeats=5
            )
            for length in LONG_CHATS
        },
    }


def exported(chats: Chats, wanted: list[str], model: str) -> dict[str, Job]:
    """`model` is a way of decoding the preset, or a folder."""
    import tensorflow as tf

    from nli_layers.tasks import Summarizer

    is_way = model in ("extract", "consensus", "beam")
    task = Summarizer.load().changed(decoding=model) if is_way else Summarizer.load(model)
    with tempfile.TemporaryDirectory() as folder:
        export = tf.saved_model.load(str(task.export(folder)))

    def summarise(batch: Chats) -> list[str]:
        question, answer = map(tf.constant, zip(*batch, strict=True))
        outputs = export.signatures["serving_default"](question=question, answer=answer)
        return [summary.decode() for summary in outputs["summary"].numpy()]

    return jobs(summarise, chats, wanted)


def textrank(chats: Chats, wanted: list[str]) -> dict[str, Job]:
    """sumy's, on the technician's turns, and with the question where there are none."""
    from sumy.nlp.tokenizers import Tokenizer
    from sumy.parsers.plaintext import PlaintextParser
    from sumy.summarizers.text_rank import TextRankSummarizer

    tokenizer, summarizer = Tokenizer("chinese"), TextRankSummarizer()

    def summary(question: str, answer: str) -> str:
        turns = re.findall(r"技师说：([^|]+)", re.sub(r"\[..\]", "", answer))
        # sumy drops whatever has no closing mark.
        text = "".join(turn if turn[-1] in "。！？" else turn + "。" for turn in turns)
        document = PlaintextParser.from_string(text, tokenizer).document
        return "".join(map(str, summarizer(document, TEXTRANK_SENTENCES))) or question

    return jobs(lambda batch: [summary(*chat) for chat in batch], chats, wanted)


def main() -> None:
    from nli_layers.tasks.summaries.reading import chat_reader

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chats")
    parser.add_argument("--peer", default="textrank")
    options = parser.parse_args()
    rows = list(chat_reader().labelled(Path(options.chats), "test"))
    data = [row.texts for row in rows], [row.target for row in rows]
    if options.peer == "textrank":
        peer = functools.partial(textrank, *data)
    else:
        peer = functools.partial(exported, *data, options.peer)
    compare(functools.partial(exported, *data, "extract"), peer)


if __name__ == "__main__":
    main()
