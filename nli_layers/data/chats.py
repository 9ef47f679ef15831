"""Questions, answers and their summaries."""

from nli_layers.data.columns import Columns
from nli_layers.data.records import Record
from nli_layers.data.rows import Row

CHAT_COLUMNS = Columns(
    {
        "brand": ["brand", "品牌"],
        "model": ["model", "车型"],
        "title": ["title", "标题"],
        "content": ["content", "内容"],
        "question": ["question", "问题"],
        "answer": ["answer", "dialogue", "dialog", "conversation", "回答", "对话"],
        "summary": ["summary", "report", "摘要", "总结", "报告"],
        "id": ["qid", "id"],
    },
    required=("answer",),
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
        record.place,
        fault=None if has_text else "the question and the answer are empty",
    )
