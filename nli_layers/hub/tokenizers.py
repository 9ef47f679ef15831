"""A Hugging Face model's tokeniser, from `tokenizer.json` or from the older, separate files.

transformers takes the settings from `tokenizer_config.json`, and other programs from
`tokenizer.json`. Unusual values of the settings below are refused, and so are files that disagree.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from nli_layers.errors import InputError
from nli_layers.hub.bert import Family
from nli_layers.hub.files import ModelFiles
from nli_layers.text.byte_pairs import as_text, in_merge_order
from nli_layers.text.languages import vocabulary_scripts
from nli_layers.text.tokenizers import MAX_WORD_CHARACTERS
from nli_layers.text.vocabulary import BEGIN, END, PAD, UNKNOWN, Vocabulary

ROBERTA_MARKERS = {PAD: "<pad>", UNKNOWN: "<unk>", BEGIN: "<s>", END: "</s>"}
_MARKER_SETTINGS = {PAD: "pad_token", UNKNOWN: "unk_token", BEGIN: "cls_token", END: "sep_token"}


class Tokens(NamedTuple):
    """Our vocabulary has padding first, so `rows` says where the model's table has each token."""

    tokenizer: str
    vocabulary: Vocabulary
    rows: list[int]
    scripts: list[str]


def read_tokens(files: ModelFiles, family: Family, config: Mapping[str, Any]) -> Tokens:
    options = files.json("tokenizer_config.json") if files.has("tokenizer_config.json") else {}
    kind = options.get("tokenizer_class") or config.get("tokenizer_class")
    if kind and kind.removesuffix("Fast") not in family.tokenizer_classes:
        raise _unusual(files, f"tokenizer_class {kind}")
    if family.reads_segments and "token_type_ids" not in options.get(
        "model_input_names", ["token_type_ids"]
    ):
        raise _unusual(files, "model_input_names without token_type_ids")
    markers = ROBERTA_MARKERS if family.byte_pairs else {}
    _check(files, options, {key: markers.get(x, x) for x, key in _MARKER_SETTINGS.items()})

    stored = files.json("tokenizer.json") if files.has("tokenizer.json") else None
    added = [
        *options.get("added_tokens_decoder", {}).values(),
        *(stored or {}).get("added_tokens", []),
    ]
    if not all(token["special"] for token in added) or (
        not stored and files.has("added_tokens.json") and files.json("added_tokens.json")
    ):
        raise _unusual(files, "added tokens")
    return (_byte_pairs if family.byte_pairs else _word_pieces)(files, options, stored)


def _word_pieces(files: ModelFiles, options: Mapping[str, Any], stored: Any) -> Tokens:
    lowercase = options.get("do_lower_case", True)
    usual = {"strip_accents": lowercase, "do_basic_tokenize": True, "tokenize_chinese_chars": True}
    _check(files, options, usual)
    if stored:
        _check_parts(files, stored, "WordPiece", "BertNormalizer", "BertPreTokenizer")
        if stored["normalizer"]["lowercase"] != lowercase:
            raise InputError(
                f"{files.source}: tokenizer.json has lowercase {not lowercase}, but transformers "
                f"reads do_lower_case as {lowercase}. Set that in tokenizer_config.json to what "
                "the model was trained with, and make the two agree."
            )
        usual = {"strip_accents": lowercase, "clean_text": True, "handle_chinese_chars": True}
        _check(files, stored["normalizer"], usual)
        usual = {"continuing_subword_prefix": "##", "max_input_chars_per_word": MAX_WORD_CHARACTERS}
        _check(files, stored["model"], usual)
        ids = stored["model"]["vocab"]
    else:
        ids = {token: number for number, token in enumerate(files.lines("vocab.txt"))}
    tokens = sorted(ids, key=lambda token: (token != PAD, ids[token]))
    scripts = vocabulary_scripts(token.removeprefix("##") for token in tokens)
    name = "uncased_bert" if lowercase else "cased_bert"
    return Tokens(name, Vocabulary(tokens), [ids[token] for token in tokens], scripts)


def _byte_pairs(files: ModelFiles, options: Mapping[str, Any], stored: Any) -> Tokens:
    _check(files, options, {"add_prefix_space": False})
    if stored:
        _check_parts(files, stored, "BPE", None, "ByteLevel")
        _check(files, stored["pre_tokenizer"], {"add_prefix_space": False, "use_regex": True})
        ids, merges = stored["model"]["vocab"], stored["model"]["merges"]
    else:
        ids = files.json("vocab.json")
        merges = [line for line in files.lines("merges.txt") if not line.startswith("#version")]
    tokens = in_merge_order(each.split(" ") if isinstance(each, str) else each for each in merges)
    rows = [ids[ROBERTA_MARKERS.get(token, token)] for token in tokens]
    return Tokens("byte_pairs", Vocabulary(tokens), rows, vocabulary_scripts(map(as_text, tokens)))


def _check_parts(
    files: ModelFiles, stored: Any, model: str, normalizer: str | None, pre_tokenizer: str
) -> None:
    _check(files, stored["model"], {"type": model})
    found = [(stored[part] or {}).get("type") for part in ("normalizer", "pre_tokenizer")]
    if found != [normalizer, pre_tokenizer]:
        raise _unusual(files, "its own way to find words")


def _check(files: ModelFiles, settings: Mapping[str, Any], usual: Mapping[str, Any]) -> None:
    """Each of these `settings` must be left out, or have its `usual` value."""
    for key, wanted in usual.items():
        value = settings.get(key)
        # A marker may be stored as an object.
        value = value["content"] if isinstance(value, dict) else value
        if value not in (None, wanted):
            raise _unusual(files, f"{key} {value}")


def _unusual(files: ModelFiles, what: str) -> InputError:
    return InputError(f"The tokeniser of {files.source} has {what}, which is not supported.")
