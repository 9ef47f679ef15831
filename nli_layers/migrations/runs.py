"""An unfinished run of format 1 or 2, as a record of today's.

Such a run stored only its settings and digests of its rows. What it chose when it began (its
labels, its dev rows and its vocabulary) is worked out again, by the rules of its time. Those rules
serve nothing else: the run goes on by today's.
"""

import collections
import re
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from nli_layers.data.columns import canonical
from nli_layers.data.records import Source
from nli_layers.data.rows import Row
from nli_layers.data.splits import (
    Splits,
    gather_splits,
    hold_out,
    parted,
    row_groups,
    row_key,
    shuffled_groups,
)
from nli_layers.errors import reading_stored
from nli_layers.hub.encoders import KerasPreset
from nli_layers.hub.files import is_hugging_face
from nli_layers.migrations.configs import LATER_SETTINGS
from nli_layers.tasks.pairs.labels import NO_GOLD_MARKS, labels_as_spelled
from nli_layers.tasks.summaries.chats import PLACEHOLDERS, ChatFormat
from nli_layers.tasks.summaries.speakers import ASIDE, NOBODY, SPEAKER_END, TIME
from nli_layers.tasks.summaries.summarizer import Summarizer
from nli_layers.text.prose import collapse_spaces
from nli_layers.training.run_folder import RUN_VERSION, RunFolder, RunRecord

_LATER_SETTINGS = LATER_SETTINGS | {
    "train_weights": [],
    "min_batches": 1,
    "pool_batches": 100,
    "optimizer": "adam",
    "weight_decay": 0.0,
    "teacher_weight": 0.8,
    "embeddings": "random",
    "drop_pleasantries": False,
    "chat_rules": 1,
}
_FEVER_LABELS = {"supports", "supported", "refutes", "refuted", "notenoughinfo", "nei"}
_ROLE_TAGS = {
    **dict.fromkeys(["user", "human", "customer", "patient", "车主", "用户"], "车主说："),
    **dict.fromkeys(["assistant", "gpt", "model", "agent", "doctor", "技师", "客服"], "技师说："),
    NOBODY: "",
}
_NAMES = (
    "车主|用户|客户|顾客|买家|患者|问|Customer|User|Client|Caller|Owner|Patient|Human|"
    "技师|师傅|客服|卖家|医生|专家|答|Agent|Support|Assistant|Technician|Mechanic|Doctor|"
    "Representative|Customer Service|Customer Support|Support Agent"
)
_PREFIX = "(?:在线|人工|智能|售后|维修|[王李张刘陈杨黄赵吴周徐孙马朱胡郭何林])?"
_SUFFIX = rf"(?:说|问|答|追问|回答|回复|小\p{{Han}}|[ _#]?\d{{1,6}})??{ASIDE}"
_STOPS = "，。！？；,!?;"
_INSIDE = rf"[^{_STOPS}\x00-\x1f]*"
_PLATFORM = (
    "汽车大师|搜索我|关注我|关注后|欢迎关注|我的头像|一对一|图文.?电话|电话.{0,2}图文|咨询我|"
    "向我咨询|随时.{0,2}(?:联系|咨询|解答|提问)|我会尽力|当前的问题已经解决|客气|不用谢|"
    "您的回复|第一时间回复"
)
_FIRST_PLEASANTRIES = (
    (rf"(?:很高兴为|祝[你您]?.{{0,4}}愉快|希望.{{0,8}}帮){_INSIDE}[{_STOPS}]*", ""),
    (rf"{_INSIDE}(?:{_PLATFORM}){_INSIDE}[{_STOPS}]*", ""),
    (
        rf"(^|[{_STOPS} \x00-\x1f])(?:车主|车友)?[你您]好"
        rf"(?:[啊呀]?(?:[{_STOPS}]+ ?| |$)|([^好像多久几]))",
        r"\1\2",
    ),
)


def upgraded_run(
    stored: dict[str, Any], folder: RunFolder, plan: Any, identity: dict[str, Any]
) -> RunRecord:
    """`plan` is the app's, and `identity` has the settings that it is to resume with."""
    version = stored.pop("format_version", 1)
    if version == RUN_VERSION:
        with reading_stored(folder.record):
            return RunRecord(**stored)
    settings = _LATER_SETTINGS | stored
    # These have another default now. The record's `model` keeps the value that the run had.
    for name in {"long_premise", "kernel_size"} - {*stored, *plan.settings.given}:
        settings[name] = identity.get(name)
    folder.check_same(settings, identity)
    recover = _pair_run if plan.settings.app == "snli" else _summary_run
    return recover(version, stored, settings, folder, plan)


def _pair_run(
    version: int, stored: dict[str, Any], settings: dict[str, Any], folder: RunFolder, plan: Any
) -> RunRecord:
    today = plan.read_rows(_labels_as_spelled(version, plan))
    then = _with_dev_rows(today, version, settings["seed"])
    folder.check_same(stored, then.digests())
    model: dict[str, Any] = {} if plan.start else {"long_premise": stored.get("long_premise", 0)}
    if plan.start and is_hugging_face(settings["init_from"]):
        model = {"long_premise": 1000}
    if not plan.start and settings["encoder"] not in ("bilstm", "transformer"):
        # keras-hub built every pretrained encoder.
        encoder = KerasPreset(settings["encoder"], "encoder")
        layers = settings["encoder_layers"] or encoder.num_layers
        model["backbone"] = encoder.backbone_config(layers, settings["dropout"])
    held_out = [] if today.dev else list(map(row_key, then.dev))
    vocabularies = plan.learn_vocabularies(then.train)
    return RunRecord.of(settings, today.digests(), today.labels, model, held_out, vocabularies)


def _summary_run(
    version: int, stored: dict[str, Any], settings: dict[str, Any], folder: RunFolder, plan: Any
) -> RunRecord:
    def read(source: Source, split: str) -> list[Row]:
        rows = plan.reader.labelled(source, split)
        return [x._replace(id=row_key(x), texts=(x.texts[0], _flattened(x.texts[1]))) for x in rows]

    training = [read(source, "train") for source in plan.settings.train_data]
    given = gather_splits(training, [], read, plan.settings)
    then = _with_dev_rows(given, version, settings["seed"])
    if settings["drop_pleasantries"] and settings["chat_rules"] == 1:
        then = then._replace(train=_without_first_pleasantries(then.train))
    else:
        then = then._replace(train=plan.cleaned(then.train))
    folder.check_same(stored, then.digests())
    if folder.model.exists():
        vocabularies = Summarizer.load(folder.model).vocabularies
    else:
        rows = _in_their_turns(then.train, plan.format, settings["chat_rules"])
        vocabularies = plan.learn_vocabularies(rows)
    held_out = [] if given.dev else [str(row.id) for row in then.dev]
    digests = plan.read_rows([]).digests()
    return RunRecord.of(settings, digests, [], {"kernel_size": 0}, held_out, vocabularies)


def _labels_as_spelled(version: int, plan: Any) -> list[str] | None:
    """Format 1 gave no label NLI's usual name, and format 2 did not know FEVER's."""
    sources = plan.settings.train_data
    rows = (row for source in sources for row in plan.reader.everything(source, "train"))
    used = collections.Counter(x.target for x in rows if x.target not in ("", *NO_GOLD_MARKS))
    is_known = version > 1 and not set(map(canonical, used)) <= _FEVER_LABELS
    return None if is_known or not used or plan.settings.label_names else labels_as_spelled(used)


def _with_dev_rows(splits: Splits, version: int, seed: int) -> Splits:
    """Format 1 held out a tenth of the rows, from the end of the shuffled groups."""
    if splits.dev:
        return splits
    if version > 1:
        train, dev = hold_out(splits.train)
    else:
        groups = row_groups(splits.train)
        sizes, held = collections.Counter(groups), set()
        wanted = max(min(len(groups) // 10, 5000), 1)
        for group in shuffled_groups(groups, seed)[:0:-1]:
            if wanted > 0:
                held.add(group)
                wanted -= sizes[group]
        train, dev = parted(splits.train, [group in held for group in groups])
    return splits._replace(train=train, dev=dev)


def _flattened(answer: str) -> str:
    """A list of messages was read as tagged lines."""
    start, *parts = re.split(rf"(?:^|\n)(.*):{SPEAKER_END}", answer)
    return start + "\n".join(
        _ROLE_TAGS.get(speaker.lower(), f"{speaker}: ") + re.sub(r"[|\r\n]+", " ", text)
        for speaker, text in zip(parts[::2], parts[1::2], strict=True)
    )


def _without_first_pleasantries(rows: Sequence[Row]) -> list[Row]:
    text = tf.constant([row.target for row in rows])
    for pattern, rewrite in _FIRST_PLEASANTRIES:
        text = tf.strings.regex_replace(text, pattern, rewrite)
    plain = zip(rows, tf.strings.strip(text).numpy(), strict=True)
    return [row._replace(target=target.decode()) for row, target in plain if target]


def _in_their_turns(rows: Sequence[Row], form: ChatFormat, chat_rules: int) -> Sequence[Row]:
    """As lists of messages, from which today's rules get the tokens that the rows had then."""
    if not form.speaker_roles:
        return rows
    text = tf.constant([row.texts for row in rows])
    text = collapse_spaces(tf.strings.regex_replace("|" + text, r"[\r\n]", "|"))
    if form.drop_placeholders:
        text = tf.strings.regex_replace(text, f" ?(?:(?:{PLACEHOLDERS}) ?)+", " ")
    if chat_rules == 1:
        text = tf.strings.regex_replace(text, r"\| ?(?:车主|技师)说[：:]", "|")
    else:
        text = _without_tags(text, [*form.asker_tags, *form.answerer_tags])
    text = tf.strings.strip(tf.strings.regex_replace(text, r"\|", f"\nassistant:{SPEAKER_END}"))
    turns = zip(rows, text.numpy(), strict=True)
    return [row._replace(texts=(a.decode(), b.decode())) for row, (a, b) in turns]


def _without_tags(text: tf.Tensor, more_names: Sequence[str]) -> tf.Tensor:
    """With a `|` in the place of each tag that the second rules knew."""
    names = [*(name.strip(" :：") for name in more_names), *_NAMES.split("|")]
    name = f"{_PREFIX}(?i:{'|'.join(map(re.escape, names))}){_SUFFIX}"
    spellings = "|".join(re.escape(each) for name in names for each in (name, name.upper()))
    inline = f"(?:{TIME}(?: ?-)? ?)?{_PREFIX}(?:{spellings}){_SUFFIX}(?: ?{TIME})? ?[:：]"
    opening = (
        rf"\| ?(?:[-*>] )?(?:{TIME}(?: ?-)? ?)?(?:[\[【<]{name}[\]】>](?: ?{TIME})?(?: ?[:：])?|"
        rf"{name} {TIME}(?: ?[:：])?|(?:\*\*)?{name}(?:\*\*)?(?: ?{TIME})? ?[:：](?:\*\*)?)"
    )
    is_one_line = tf.strings.regex_full_match(text, r"\|[^|]*")
    text = tf.strings.regex_replace(text, f"{opening}| {inline}|【{name}】[:：]?", "|")
    return tf.where(
        is_one_line, tf.strings.regex_replace(text, f"([。！？]){inline}", r"\1|"), text
    )
