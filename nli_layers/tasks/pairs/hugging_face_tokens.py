"""A Hugging Face model's tokeniser, from `tokenizer.json` or from the older, separate files."""

from typing import Any, NamedTuple

from nli_layers.data.hub import ModelFiles
from nli_layers.errors import InputError
from nli_layers.text.byte_pairs import in_merge_order
from nli_layers.text.vocabulary import BEGIN, END, PAD, UNKNOWN, Vocabulary

ROBERTA_MARKERS = {PAD: "<pad>", UNKNOWN: "<unk>", BEGIN: "<s>", END: "</s>"}


class Tokens(NamedTuple):
    """Our vocabulary has padding first, so `rows` says where the model's table has each token."""

    tokenizer: str
    vocabulary: Vocabulary
    rows: list[int]


def read_word_pieces(files: ModelFiles) -> Tokens:
    if files.has("tokenizer.json"):
        stored = _whole_tokenizer(files, "WordPiece")
        ids, options = stored["model"]["vocab"], stored["normalizer"]
        lowercase, splits_chinese = options["lowercase"], options["handle_chinese_chars"]
    else:
        ids, options = {x: n for n, x in enumerate(files.lines("vocab.txt"))}, _options(files)
        lowercase = options.get("do_lower_case", True)
        splits_chinese = options.get("tokenize_chinese_chars", True)
    if not splits_chinese or options.get("strip_accents") not in (None, lowercase):
        raise _unusual(files, "its own rule for accents or for Chinese")
    tokens = sorted(ids, key=lambda token: (token != PAD, ids[token]))
    name = "uncased_bert" if lowercase else "cased_bert"
    return Tokens(name, Vocabulary(tokens), [ids[token] for token in tokens])


def read_byte_pairs(files: ModelFiles) -> Tokens:
    if files.has("tokenizer.json"):
        stored = _whole_tokenizer(files, "BPE")
        ids, merges = stored["model"]["vocab"], stored["model"]["merges"]
        options = stored["pre_tokenizer"]
        if stored["normalizer"] or options["type"] != "ByteLevel":
            raise _unusual(files, "its own way to find words")
    else:
        ids, options = files.json("vocab.json"), _options(files)
        merges = [line for line in files.lines("merges.txt") if not line.startswith("#version")]
    if options.get("add_prefix_space"):
        raise _unusual(files, "add_prefix_space")
    tokens = in_merge_order(each.split(" ") if isinstance(each, str) else each for each in merges)
    rows = [ids[ROBERTA_MARKERS.get(token, token)] for token in tokens]
    return Tokens("byte_pairs", Vocabulary(tokens), rows)


def _whole_tokenizer(files: ModelFiles, kind: str) -> Any:
    stored = files.json("tokenizer.json")
    if stored["model"].get("type", kind) != kind:
        raise _unusual(files, f"the type {stored['model']['type']}")
    if not all(token["special"] for token in stored["added_tokens"]):
        raise _unusual(files, "added tokens")
    return stored


def _options(files: ModelFiles) -> Any:
    if files.has("added_tokens.json") and files.json("added_tokens.json"):
        raise _unusual(files, "added tokens")
    return files.json("tokenizer_config.json") if files.has("tokenizer_config.json") else {}


def _unusual(files: ModelFiles, what: str) -> InputError:
    return InputError(f"The tokeniser of {files.source} has {what}, which an export cannot run.")
