"""Decides whether one sentence entails, contradicts or is neutral to another.

snli.py [train] --flagfile=apps/flags/snli.cfg [--train_data=FILE ...]
snli.py evaluate --test_data=FILE [--model=FOLDER] [--output=FILE] [--report=FILE]
snli.py predict PREMISE HYPOTHESIS [--model=FOLDER]
snli.py predict --input=FILE [--model=FOLDER] [--output=FILE]
snli.py explain PREMISE HYPOTHESIS [--model=FOLDER] [--output=FILE.html]
snli.py inspect --input=FILE
snli.py audit --input=FILE [--flagfile=...] [--output=FILE] [--cleaned=FILE.jsonl]
snli.py augment --input=FILE --output=FILE.jsonl
snli.py export [--model=FOLDER] [--export_dir=FOLDER]
"""

import re

from absl import flags

from nli_apps import command_line
from nli_apps.shared_flags import Section, shared_flags

ENHANCE_TERMS = ["x", "aligned", "difference", "product"]


def define_flags() -> flags.FlagValues:
    values = shared_flags("snli", ["premise", "hypothesis", "label", "id"])

    reading = Section(values, "Reading")
    reading.texts("label_names", [], "The labels, in order; also what 0, 1 and so on stand for.")
    reading.texts("label_map", [], "Labels to rename as they are read: yes:entailment,no:neutral.")
    reading.text("download_url", None, "An archive to train on when there is no --train_data.")
    reading.text("download_sha256", None, "The archive's SHA-256.")
    reading.count("max_train_tokens", 50, "Where sentences are cut, in training only.")

    model = Section(values, "Model")
    model.choice(
        "architecture",
        ["esim", "attention", "mean_pooling", "last_state"],
        "attention is ESIM without its second BiLSTM; the last two compare no words.",
    )
    model.text(
        "encoder",
        "bilstm",
        "bilstm; transformer; or a BERT-style encoder's keras-hub preset, hf:// name or folder. "
        "That one reads both sentences at once, and brings its own embeddings. "
        "With it, --learning_rate defaults to 0.00015.",
    )
    model.count("encoder_layers", 0, "0 for a Transformer's 2, or all that are pretrained.", 0)
    model.count("encoder_heads", 4, "The heads of --encoder=transformer.")
    model.text(
        "embeddings",
        "random",
        "random; a GloVe or fastText text file; or a BERT-style encoder's keras-hub preset, "
        "hf:// name or folder, for its word pieces and their table.",
    )
    model.count("embedding_width", 128, "The width of random embeddings.")
    model.switch("freeze_embeddings", False, "Leave the embeddings as they start.")
    model.count("embedding_projection", 0, "Project embeddings to this width; 0 not to.", least=0)
    model.switch("lexical_match", True, "Feed in the cosines of the two sentences' embeddings.")
    model.count("units", 128, "The LSTMs' width each way, and half a Transformer's.")
    model.text("attention_scale", "1", "A number, inverse_sqrt or learned.")
    model.count("attention_heads", 1, "Slices of the width that are aligned separately.")
    model.texts("enhance_terms", ENHANCE_TERMS, "What is joined after the alignment.")
    model.count("head_units", 256, "The width of the classifier's hidden layer.")
    model.number("dropout", 0.15, "Dropout in the encoder.", most=0.99)
    model.number("head_dropout", 0.15, "Dropout in the classifier.", most=0.99)

    teaching = Section(values, "Distillation")
    teaching.texts(
        "teacher_data",
        [],
        "For each file of --train_data, a teacher's `predict` output, or nothing.",
    )
    teaching.number("teacher_weight", 0.8, "The teacher's share, beside a gold label.", most=1)

    augment = Section(values, "augment: how many new pairs, for each row of --input")
    augment.number("edited_pairs", 2, "The row with a word replaced.")
    augment.number("other_pairs", 2, "Its premise with another row's hypothesis.")
    augment.number("swapped_pairs", 0.5, "Its hypothesis as the premise.")
    augment.number("one_word_pairs", 0.5, "Its premise, and a copy that differs in one word.")

    audit = Section(values, "audit")
    audit.count("folds", 3, "The parts of the cross-validation.", least=2)
    audit.number("suspect_below", 0.1, "A label less likely than this is suspect.", most=1)
    audit.text("cleaned", None, "JSON Lines without the suspects. Default: in --run_dir.")
    return values


def check(options: command_line.Options) -> None:
    sources = [*options.train_data, *filter(None, [options.input])]
    if options.command in ("audit", "augment") and len(sources) != 1:
        raise flags.Error(f"{options.command} reads one file: give --input=FILE.")
    if options.command == "audit" and options.teacher_data:
        raise flags.Error("audit judges gold labels, and takes no --teacher_data.")
    to_train_on = options.output if options.command == "augment" else options.cleaned
    if (to_train_on or "").lower().endswith((".csv", ".tsv")):
        raise flags.Error(f"{to_train_on} would hold JSON Lines. Name it FILE.jsonl.")
    if options.download_url and not options.download_sha256:
        raise flags.Error("--download_url needs --download_sha256.")
    divisors = {"bilstm": ["attention_heads"], "transformer": ["attention_heads", "encoder_heads"]}
    for name in divisors.get(options.encoder, []):
        if 2 * options.units % getattr(options, name):
            raise flags.Error(f"--{name} must divide twice --units, {2 * options.units}.")
    if options.architecture == "last_state" and options.encoder != "bilstm":
        raise flags.Error("--architecture=last_state needs --encoder=bilstm.")
    if not options.enhance_terms or not set(options.enhance_terms) <= set(ENHANCE_TERMS):
        raise flags.Error(f"--enhance_terms takes some of {','.join(ENHANCE_TERMS)}.")
    if not re.fullmatch(r"inverse_sqrt|learned|\d*\.?\d+", options.attention_scale):
        raise flags.Error("--attention_scale takes a number, inverse_sqrt or learned.")
    if not all(re.fullmatch(r".+:.*\S.*", entry) for entry in options.label_map):
        raise flags.Error("--label_map takes entries FROM:TO, as in yes:entailment,no:neutral.")
    names = options.label_names
    if len(names) == 1 or len({name.casefold() for name in names if name}) < len(names):
        raise flags.Error("--label_names takes two or more different names.")


def main() -> None:
    command_line.run(define_flags(), __doc__, "nli_apps.snli_workflow:SnliWorkflow", check)


if __name__ == "__main__":
    main()
