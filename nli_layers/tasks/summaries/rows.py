"""Questions, answers and their summaries."""

import logging
import re
from collections.abc import Sequence
from typing import Any

from nli_layers.data import batches
from nli_layers.data.cells import Record
from nli_layers.data.columns import Columns
from nli_layers.data.results import Result
from nli_layers.data.rows import Row, RowReader
from nli_layers.data.splits import DataSettings, Splits, complete_splits
from nli_layers.errors import InputError
from nli_layers.tasks.summaries import first_rules
from nli_layers.tasks.summaries.pleasantries import without_pleasantries

log = logging.getLogger(__name__)

# The speaker tag that stands for each role of a message.
TAGS = {
    **dict.fromkeys(["user", "human", "customer", "patient", "车主", "用户"], "车主说："),
    **dict.fromkeys(["assistant", "gpt", "model", "agent", "doctor", "技师", "客服"], "技师说："),
}
# Messages in these roles are not part of what was said.
SILENT_ROLES = ("system", "developer", "tool", "function")


def joined_turns(turns: Sequence[Any]) -> str:
    """A list of strings or of messages, with one turn to a line."""
    lines = (_message(turn) if isinstance(turn, dict) else turn or "" for turn in turns)
    try:
        return "\n".join(re.sub(r"[|\r\n]+", " ", line) for line in lines if line)
    except (TypeError, KeyError) as error:
        raise ValueError("a turn is neither text nor a message with a role and content") from error


def _message(message: dict[str, Any]) -> str:
    role = str(message.get("role") or message.get("from") or message.get("speaker") or "")
    content = message[next((key for key in ("value", "text") if key in message), "content")] or ""
    if isinstance(content, list):
        content = " ".join(part["text"] for part in content if "text" in part)
    if role.lower() in SILENT_ROLES or not content:
        return ""
    return TAGS.get(role.lower(), f"{role}: " if role else "") + str(content)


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


def read_chat_splits(
    reader: RowReader,
    data: DataSettings,
    run_format: int,
    chat_rules: int,
    *,
    drop_pleasantries: bool,
) -> Splits:
    training = [list(reader.labelled(source, "train")) for source in data.train_data]
    splits = complete_splits(training, [], reader.labelled, data, run_format)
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
