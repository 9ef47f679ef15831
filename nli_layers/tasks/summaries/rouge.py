"""Tokens for ROUGE, in any script."""

import functools
import unicodedata

import regex
from rouge_score import tokenizers

# A letter, with its accents, of a script that puts no spaces between words.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]"
_TOKEN = regex.compile(
    rf"(?=[\p{{L}}\p{{N}}]){_UNSPACED}\p{{M}}*|(?:(?!{_UNSPACED})[\p{{L}}\p{{N}}]\p{{M}}*)+"
)


class RougeTokenizer(tokenizers.Tokenizer):
    """On ASCII text, rouge-score's stemming tokeniser. That one drops every other character."""

    def __init__(self) -> None:
        self._stemmed = functools.cache(tokenizers.DefaultTokenizer(use_stemmer=True).tokenize)

    def tokenize(self, text: str) -> list[str]:
        words = _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold())
        return [x for word in words for x in (self._stemmed(word) if word.isascii() else [word])]
