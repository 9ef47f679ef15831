"""Questions, answers and their summaries."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from nli_layers.data import batches
from nli_layers.data.cells import Record
from nli_layers.data.columns import Columns
from nli_layers.data.records import Source
from nli_layers.data.results import Result
from nli_layers.data.rows import Row, RowReader
from nli_layers.data.splits import DataSettings, Splits, complete_splits
from nli_layers.data.spool import in_chunks
from nli_layers.errors import InputError
from nli_layers.tasks.summaries import first_rules
from nli_layers.tasks.summaries.chats import MAX_CHARACTERS, ChatFormat, read_turns
from nli_layers.tasks.summaries.messages import as_flattened, joined_turns
from nli_layers.tasks.summaries.pleasantries import without_pleasantries

log = logging.getLogger(__name__)

CHAT_COLUMNS = Columns(
    {
        "brand": ["brand", "品牌"],
        "model": ["model", "车型"],
        "title": ["title", "标题"],
        "content": ["content", "内容"],
        "question": ["question", "问题"],
        "answer": [
            *("answer", "dialogue", "dialog", "conversation", "回答", "对话"),
            *("messages", "conversations", "turns"),
        ],
        "summary": ["summary", "report", "摘要", "总结", "报告"],
        "id": ["qid", "id"],
    },
    texts=("answer",),
    order=("question", "answer", "summary"),
    lists={"answer": joined_turns},
)


def chat_row(record: Record) -> Row:
    """Brand, model and question (or title and content), where present, joined by single spaces."""
    fields = record.fields
    asked = ["question"] if fields.get("question") else ["title", "content"]
    has_text = any(fields.get(name) for name in (*asked, "answer"))
    question = " ".join(filter(None, map(fields.get, ("brand", "model", *asked))))
    return Row(
        (question if has_text else "", fields["answer"]),
        fields.get("summary", ""),
        record.id,
        record.location,
        fault=None if has_text else "the question and the answer are empty",
    )


def chat_reader(**reading: Any) -> RowReader:
    return RowReader.of(CHAT_COLUMNS, chat_row, **reading)


def submission_row(number: int, result: Result) -> Result:
    """In the competition's form. A row without an id is known by its number."""
    return {"QID": result.get("id", number), "Prediction": result["summary"]}


def with_speakers_checked(rows: Iterable[Row], form: ChatFormat, *, quotes: bool) -> Iterator[Row]:
    """A row in which the model cannot tell who spoke gets that as its fault."""
    for chunk in in_chunks(rows):
        answers = tf.constant([row.texts[1][:MAX_CHARACTERS] for row in chunk])
        errors = read_turns(answers, form.for_quoting()).errors(form, quotes=quotes).numpy()
        for row, error in zip(chunk, errors, strict=True):
            yield row._replace(fault=error.decode()) if error else row


def labelled_chats(
    reader: RowReader, source: Source, split: str, form: ChatFormat, *, quotes: bool
) -> Iterator[Row]:
    """The rows to train or evaluate on. One with an unknown speaker is a bad row."""
    rows = reader.everything(source, split, needs_target=True)
    return reader.accepted(with_speakers_checked(rows, form, quotes=quotes), source, split)


def read_chat_splits(
    reader: RowReader,
    data: DataSettings,
    run_format: int,
    form: ChatFormat,
    chat_rules: int,
    *,
    quotes: bool,
    drop_pleasantries: bool,
) -> Splits:
    def read(source: Source, split: str) -> list[Row]:
        if run_format > 2:
            return list(labelled_chats(reader, source, split, form, quotes=quotes))
        rows = reader.labelled(source, split)
        return [row._replace(texts=(row.texts[0], as_flattened(row.texts[1]))) for row in rows]

    training = [read(source, "train") for source in data.train_data]
    splits = complete_splits(training, [], read, data, run_format)
    if not any(row.texts[0] for row in splits.train):
        log.info("No row has a question. If a column holds one, name it with `question_column`.")
    if not drop_pleasantries:
        return splits
    return splits._replace(train=_with_plain_summaries(splits.train, chat_rules))


def _with_plain_summaries(rows: Sequence[Row], chat_rules: int) -> list[Row]:
    cleaned = first_rules.without_pleasantries if chat_rules == 1 else without_pleasantries
    chunks = batches.chunks([row.target for row in rows])
    plain = (text.decode() for chunk in chunks for text in cleaned(chunk).numpy())
    kept = [row._replace(target=text) for row, text in zip(rows, plain, strict=True) if text]
    if not kept:
        raise InputError("The summaries are all pleasantries. Give `drop_pleasantries=False`.")
    log.info("%d summaries hold only pleasantries, and are left out.", len(rows) - len(kept))
    return kept
