"""A Hugging Face model's tokeniser, from `tokenizer.json` or from the older, separate files.

transformers takes the settings from `tokenizer_config.json`, and other programs from
`tokenizer.json`. Unusual values of the settings below are refused, and so are files that disagree.
"""

import base64
import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from nli_layers.errors import InputError, reading_stored
from nli_layers.hub.files import ModelFiles
from nli_layers.text.byte_pairs import as_text, in_merge_order
from nli_layers.text.sentence_pieces import SPACE, read_unigram_model, unigram_model
from nli_layers.text.tokenizers import MAX_WORD_CHARACTERS
from nli_layers.text.vocabulary import BEGIN, END, MARKERS, PAD, UNKNOWN, Vocabulary

ROBERTA_MARKERS = {PAD: "<pad>", UNKNOWN: "<unk>", BEGIN: "<s>", END: "</s>"}
_MARKER_SETTINGS = {PAD: "pad_token", UNKNOWN: "unk_token", BEGIN: "cls_token", END: "sep_token"}


@dataclasses.dataclass(frozen=True)
class TokenizerKind:
    """A family's usual tokeniser.

    Attributes:
        method: `word_pieces`, `byte_pairs`, or one of `make_tokenizer`'s names for sentence pieces.
        classes: Those of transformers that give the family its usual inputs.
        markers: How it spells ours.
        segments: Whether the model must be told which text each token is from.
    """

    method: str
    classes: tuple[str, ...]
    markers: Mapping[str, str] = dataclasses.field(default_factory=lambda: {x: x for x in MARKERS})
    segments: bool = False


class Tokens(NamedTuple):
    """Our vocabulary has padding first, so `rows` says where the model's table has each token."""

    tokenizer: str
    vocabulary: Vocabulary
    rows: list[int]
    # What each token spells.
    texts: list[str]


def read_tokens(files: ModelFiles, kind: TokenizerKind, config: Mapping[str, Any]) -> Tokens:
    options = files.json("tokenizer_config.json") if files.has("tokenizer_config.json") else {}
    name = options.get("tokenizer_class") or config.get("tokenizer_class")
    if name and name.removesuffix("Fast") not in kind.classes:
        raise _unusual(files, f"tokenizer_class {name}")
    if kind.segments and "token_type_ids" not in options.get(
        "model_input_names", ["token_type_ids"]
    ):
        raise _unusual(files, "model_input_names without token_type_ids")
    _check(files, options, {key: kind.markers[x] for x, key in _MARKER_SETTINGS.items()})

    stored = files.json("tokenizer.json") if files.has("tokenizer.json") else None
    added = [
        *options.get("added_tokens_decoder", {}).values(),
        *(stored or {}).get("added_tokens", []),
    ]
    listed = (
        files.json("added_tokens.json") if not stored and files.has("added_tokens.json") else {}
    )
    if not all(token["special"] for token in added) or set(listed) - {"[MASK]"}:
        raise _unusual(files, "added tokens")
    if kind.method == "word_pieces":
        return _word_pieces(files, options, stored)
    if kind.method == "byte_pairs":
        return _byte_pairs(files, options, stored)
    return _sentence_pieces(files, options, stored, kind)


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
    texts = [token.removeprefix("##") for token in tokens]
    name = "uncased_bert" if lowercase else "cased_bert"
    return Tokens(name, Vocabulary(tokens), [ids[token] for token in tokens], texts)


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
    return Tokens("byte_pairs", Vocabulary(tokens), rows, list(map(as_text, tokens)))


def _sentence_pieces(
    files: ModelFiles, options: Mapping[str, Any], stored: Any, kind: TokenizerKind
) -> Tokens:
    _check(
        files, options, {"do_lower_case": False, "split_by_punct": False, "add_prefix_space": True}
    )
    if stored:
        _check(files, stored["model"], {"type": "Unigram", "byte_fallback": False})
        steps = _steps(stored["normalizer"], "normalizers")
        splits = {step["type"] for step in _steps(stored["pre_tokenizer"], "pretokenizers")}
        maps = [step["precompiled_charsmap"] for step in steps if step["type"] == "Precompiled"]
        others = {step["type"] for step in steps} - {"Precompiled", "Strip", "Replace"}
        if len(maps) != 1 or others or splits - {"WhitespaceSplit"} != {"Metaspace"}:
            raise _unusual(files, "its own way to find words")
        pieces, character_map = stored["model"]["vocab"], base64.b64decode(maps[0])
        special = {token["content"] for token in stored["added_tokens"]}
    else:
        is_xlm = kind.markers == ROBERTA_MARKERS
        with reading_stored(
            path := files.path("sentencepiece.bpe.model" if is_xlm else "spm.model")
        ):
            pieces, character_map = read_unigram_model(path.read_bytes())
        if is_xlm:
            # Four markers take the place of SentencePiece's three.
            pieces[:3] = [(kind.markers[marker], 0.0) for marker in (BEGIN, PAD, END, UNKNOWN)]
        special = set(kind.markers.values())
    ours = {theirs: marker for marker, theirs in kind.markers.items()}
    rows = [n for n, (piece, _) in enumerate(pieces) if piece in ours or piece not in special]
    rows.sort(key=lambda row: pieces[row][0] != kind.markers[PAD])
    tokens = [ours.get(pieces[row][0], pieces[row][0]) for row in rows]
    model = unigram_model(tokens, [pieces[row][1] for row in rows], character_map)
    texts = [token.removeprefix(SPACE) for token in tokens]
    return Tokens(kind.method, Vocabulary(tokens, model), rows, texts)


def _steps(part: Any, key: str) -> list[Any]:
    """Those of a part of `tokenizer.json`, which may be none, one or a sequence."""
    return part.get(key, [part]) if part else []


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
