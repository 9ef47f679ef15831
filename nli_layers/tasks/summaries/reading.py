"""Questions, answers and their summaries, from a file's records.

A list of messages becomes the one string that the graph and an export take. Each message starts a
line with its speaker and `SPEAKER_END`. That control character is removed from the messages
themselves, so nothing that anybody wrote can open a turn or change a speaker.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from nli_layers.data.batches import chunks
from nli_layers.data.columns import Columns, Record
from nli_layers.data.records import Source
from nli_layers.data.results import Result
from nli_layers.data.rows import Row, RowReader, in_chunks
from nli_layers.tasks.summaries.chats import MAX_CHARACTERS, ChatFormat, read_turns
from nli_layers.tasks.summaries.speakers import NOBODY, SPEAKER_END, SPEAKER_KEYS
from nli_layers.text.prose import collapse_spaces, split_prose

TEXT_KEYS = ("value", "text", "content", "message", "body")
# Messages in these roles are not part of what was said.
SILENT_ROLES = {"system", "developer", "tool", "function"}


def joined_turns(turns: Sequence[Any]) -> str:
    """A list of messages; or a list of strings, which are the lines of a tagged chat."""
    turns = [turn for turn in turns if turn]
    if all(isinstance(turn, str) for turn in turns):
        return "\n".join(re.sub(rf"[|\r\n{SPEAKER_END}]+", " ", turn) for turn in turns)
    try:
        return "\n".join(filter(None, map(_encoded, turns)))
    except (AttributeError, TypeError) as error:
        raise ValueError("a turn is not a message with a role and content") from error


def _encoded(message: Mapping[str, Any]) -> str:
    speakers = _speakers(message)
    if not SILENT_ROLES.isdisjoint(map(str.lower, speakers)):
        return ""
    given = [message[key] for key in TEXT_KEYS if key in message]
    content = next((value for value in given if value is not None), "")
    if not given or isinstance(content, Mapping):
        raise TypeError("The message has no text.")
    if isinstance(content, Iterable) and not isinstance(content, str):
        content = " ".join(x if isinstance(x, str) else x.get("text") or "" for x in content)
    text = str(content).replace(SPEAKER_END, " ").strip()
    return f"{speakers[0] if speakers else NOBODY}:{SPEAKER_END}{text}" if text else ""


def _speakers(message: Mapping[str, Any]) -> list[str]:
    """What each of the usual keys says. One may hold an object, as in `author.role`."""
    found: list[Any] = []
    for value in (message[key] for key in SPEAKER_KEYS if key in message):
        found += _speakers(value) if isinstance(value, Mapping) else [value]
    names = (" ".join(str(name).split()) for name in found if name is not None)
    return [name for name in names if name not in ("", "text", "message")]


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


def summary_tokens(rows: Sequence[Row]) -> Iterator[tf.RaggedTensor]:
    return (split_prose(collapse_spaces(text)) for text in chunks([row.target for row in rows]))
