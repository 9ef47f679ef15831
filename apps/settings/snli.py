"""Decides whether one sentence entails, contradicts or is neutral to another.

snli.py [train] --flagfile=apps/flags/snli.cfg [--train_data=FILE ...]
snli.py evaluate --test_data=FILE [--model=FOLDER] [--output=FILE] [--report=FILE]
snli.py predict PREMISE HYPOTHESIS [--model=FOLDER]
snli.py predict --input=FILE [--model=FOLDER] [--output=FILE]
snli.py explain PREMISE HYPOTHESIS [--model=FOLDER] [--output=FILE.html]
snli.py classify TEXT --labels=A,B [--template=...] [--multi_label] [--threshold=0.5]
snli.py classify --input=FILE --labels=A,B [--output=FILE]
snli.py inspect --input=FILE
snli.py audit --input=FILE [--flagfile=...] [--output=FILE] [--cleaned=FILE.jsonl]
snli.py augment --input=FILE --output=FILE.jsonl
snli.py export [--model=FOLDER] [--export_dir=FOLDER]

--model and --init_from also take a Hugging Face classifier: hf://OWNER/NAME, or its folder.
Without --model, classify downloads MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli (369 MB).
"""

import os
import re
from dataclasses import dataclass
from typing import ClassVar

from nli_apps.settings.schema import SettingError, Source, names_in, path, setting
from nli_apps.settings.shared import AppSettings, Reading, column, shared_commands

ENHANCE_TERMS = ["x", "aligned", "difference", "product"]
# The usual default wipes out what a pretrained encoder knows, and leaves it at chance.
PRETRAINED_LEARNING_RATE = 0.00015
# For classify, at which the preset is wrong more often than right.
ACCURATE_MODEL = "hf://MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
AUDIT_RUN_DIR = "runs/snli_audit"


@dataclass(frozen=True)
class PairReading(Reading):
    """Reading"""

    premise_column: str | None = column("premise")
    hypothesis_column: str | None = column("hypothesis")
    label_column: str | None = column("label")
    label_names: list[str] = setting(
        [], "The labels, in order; also what 0, 1 and so on stand for."
    )
    label_map: list[str] = setting(
        [], "Labels to rename as they are read: yes:entailment,no:neutral.", identity=False
    )


@dataclass(frozen=True)
class Architecture:
    """Model"""

    architecture: str = setting(
        "esim",
        "convolutional has no loop, and of the flags below takes the embeddings', --units, "
        "--blocks, --attention_heads, the head's and the dropouts. attention is ESIM without its "
        "second BiLSTM. The last two compare no words.",
        choices=["convolutional", "esim", "attention", "mean_pooling", "last_state"],
    )
    encoder: str = setting(
        "bilstm",
        "bilstm; transformer; or a pretrained encoder's hf:// name, keras-hub preset or folder. "
        "That one reads both sentences at once, and brings its own embeddings. "
        f"With it, --learning_rate defaults to {PRETRAINED_LEARNING_RATE}.",
    )
    encoder_layers: int = setting(0, "0 for a Transformer's 2, or all that are pretrained.")
    encoder_heads: int = setting(4, "The heads of --encoder=transformer.", least=1)
    embedding_width: int = setting(128, "The width of random embeddings.", least=1)
    freeze_embeddings: bool = setting(False, "Leave the embeddings as they start.")
    embedding_projection: int = setting(0, "Project embeddings to this width; 0 not to.")
    lexical_match: bool = setting(True, "Feed in the cosines of the two sentences' embeddings.")
    units: int = setting(
        128, "The convolutions' width, the LSTMs' each way, and half a Transformer's.", least=1
    )
    blocks: int = setting(2, "The convolutional model's blocks.", least=1)
    attention_scale: str = setting(
        "1", "cosine; or for dot products a number, inverse_sqrt or learned."
    )
    attention_heads: int = setting(1, "Slices of the width that are aligned separately.", least=1)
    enhance_terms: list[str] = setting(
        ENHANCE_TERMS, "What is joined after the alignment.", choices=ENHANCE_TERMS
    )
    head_units: int = setting(256, "The width of the classifier's hidden layer.", least=1)
    dropout: float = setting(0.15, "Dropout in the encoder.", most=0.99)
    head_dropout: float = setting(0.15, "Dropout in the classifier.", most=0.99)
    long_premise: int = setting(
        200, "A premise of more bytes is judged by its one or two most relevant sentences; 0 never."
    )


@dataclass(frozen=True)
class PairTraining:
    """Training"""

    download_url: str | None = path(None, "An archive to train on when there is no --train_data.")
    download_sha256: str | None = setting(None, "The archive's SHA-256.")
    embeddings: str = setting(
        "random",
        "random; a GloVe or fastText text file; or a BERT-style encoder's keras-hub preset, "
        "hf:// name or folder, for its word pieces and their table.",
    )
    max_train_tokens: int = setting(50, "Where sentences are cut, in training only.", least=1)
    teacher_data: list[Source | None] = path(
        [], "For each file of --train_data, a teacher's predict output, or nothing."
    )
    teacher_weight: float = setting(0.8, "The teacher's share, beside a gold label.", most=1)


@dataclass(frozen=True)
class Augment:
    """augment: how many new pairs, for each row of --input"""

    edited_pairs: float = setting(2, "The row with a word replaced.", identity=False)
    other_pairs: float = setting(2, "Its premise with another row's hypothesis.", identity=False)
    swapped_pairs: float = setting(0.5, "Its hypothesis as the premise.", identity=False)
    one_word_pairs: float = setting(
        0.5, "Its premise, and a copy with one other word.", identity=False
    )
    negated_pairs: float = setting(0, "With a negation added or taken away.", identity=False)
    number_pairs: float = setting(0, "With another number or date.", identity=False)
    role_pairs: float = setting(0, "With two names or nouns swapped.", identity=False)
    shortened_pairs: float = setting(0, "A sentence, and its beginning.", identity=False)
    joined_pairs: float = setting(0, "With another sentence in its premise.", identity=False)


@dataclass(frozen=True)
class Audit:
    """audit"""

    folds: int = setting(3, "The parts of the cross-validation.", least=2, identity=False)
    suspect_below: float = setting(0.1, "A label less likely is suspect.", most=1, identity=False)
    cleaned: str | None = path(None, "JSON Lines without the suspects. Default: in --run_dir.")


@dataclass(frozen=True)
class Classify:
    """classify"""

    labels: list[str] = setting([], "The labels to choose among.", identity=False)
    template: str | None = setting(
        None, "A hypothesis, with {} for the label. Default: This text is about {}.", identity=False
    )
    multi_label: bool = setting(
        False, "Judge each label on its own, and give all that fit.", identity=False
    )
    threshold: float = setting(
        0,
        "The least entailment of a label that fits. "
        "With --multi_label or only one label, it defaults to 0.5.",
        most=1,
        identity=False,
    )
    text_column: str | None = setting(None, "The text column's name or position.", identity=False)


def _commands() -> dict[str, set[str]]:
    of_labels = {"label_column", "label_names", "label_map"}
    shared = shared_commands(
        names_in(Architecture, PairTraining), names_in(PairReading), of_labels, stored=set()
    )
    # audit trains on one file's gold labels, makes its own splits, and exports nothing.
    not_for_folds = {"dev_data", "test_data", "export_dir", "train_weights"}
    not_for_folds |= {"teacher_data", "teacher_weight"}
    return shared | {
        **{name: shared[name] | {"precision"} for name in ("evaluate", "predict", "export")},
        "inspect": shared["inspect"] | {"max_train_tokens"},
        "classify": names_in(Reading, Classify) | {"model", "input", "output", "precision"},
        "audit": (shared["train"] - not_for_folds) | names_in(Audit) | {"input"},
        "augment": shared["predict"] | names_in(Augment) | {"train_data", "seed"},
    }


@dataclass(frozen=True)
class SnliSettings(AppSettings, PairReading, Architecture, PairTraining, Augment, Audit, Classify):
    app = "snli"
    usage = __doc__
    commands = _commands()
    text_counts: ClassVar = {**AppSettings.text_counts, "classify": 1}

    @property
    def audit_dir(self) -> str:
        return self.run_dir if "run_dir" in self.given else AUDIT_RUN_DIR

    @property
    def cleaned_file(self) -> str:
        return self.cleaned or os.path.join(self.audit_dir, "cleaned.jsonl")

    def check(self, command: str) -> None:
        self.check_used(command)
        self.check_files(command)
        self._check_data(command)
        self._check_model()
        if self.precision == "mixed_float16" and command not in ("train", "audit"):
            raise SettingError(
                f"{command} takes `precision=float32` or `precision=mixed_bfloat16`."
            )
        self.protect_inputs(self.teacher_data, [self.cleaned_file if command == "audit" else None])

    def _check_data(self, command: str) -> None:
        if command == "train" and not (self.train_data or self.download_url):
            raise SettingError("train needs `train_data=FILE`.")
        if command == "classify" and not self.labels:
            raise SettingError("classify needs labels, as in `labels=sport,politics`.")
        if len(self.teacher_data) not in (0, len(self.train_data)):
            raise SettingError("`teacher_data` needs one entry for each file of `train_data`.")
        if command in ("audit", "augment") and len(self.train_data) + bool(self.input) != 1:
            raise SettingError(f"{command} reads one file: give `input=FILE`.")
        to_train_on = self.output if command == "augment" else self.cleaned
        if (to_train_on or "").lower().endswith((".csv", ".tsv")):
            raise SettingError(f"{to_train_on} would hold JSON Lines. Name it FILE.jsonl.")
        if self.download_url and not self.download_sha256:
            raise SettingError("`download_url` needs `download_sha256`.")
        if not all(re.fullmatch(r".+:.*\S.*", entry) for entry in self.label_map):
            raise SettingError(
                "`label_map` takes entries FROM:TO, as in yes:entailment,no:neutral."
            )
        names = self.label_names
        if len(names) == 1 or len({name.casefold() for name in names if name}) < len(names):
            raise SettingError("`label_names` takes two or more different names.")

    def _check_model(self) -> None:
        if self.architecture == "convolutional":
            if self.encoder != "bilstm":
                raise SettingError("`architecture=convolutional` takes no `encoder`.")
            if self.units % self.attention_heads:
                raise SettingError(f"`attention_heads` must divide `units`, {self.units}.")
        width = 2 * self.units
        if self.encoder in ("bilstm", "transformer") and width % self.attention_heads:
            raise SettingError(f"`attention_heads` must divide twice `units`, {width}.")
        if self.encoder == "transformer" and width % self.encoder_heads:
            raise SettingError(f"`encoder_heads` must divide twice `units`, {width}.")
        if self.architecture == "last_state" and self.encoder != "bilstm":
            raise SettingError("`architecture=last_state` needs `encoder=bilstm`.")
        if not self.enhance_terms:
            raise SettingError(f"`enhance_terms` takes some of {','.join(ENHANCE_TERMS)}.")
        if not re.fullmatch(r"cosine|inverse_sqrt|learned|\d*\.?\d+", self.attention_scale):
            raise SettingError("`attention_scale` takes cosine, a number, inverse_sqrt or learned.")
