"""Where a document's sentences end."""

import tensorflow as tf

BREAK, _NO_BREAK = "\x01", "\x02"
_SPACE = r"[\s\p{Z}]"
_CLOSERS = r"""["'”’)\]」』）]*"""
_ABBREVIATIONS = (
    "Mr|Mrs|Ms|Dr|Prof|St|Mt|Jr|Sr|Gen|Gov|Sen|Rev|Lt|Col|Capt|Sgt|Inc|Ltd|Co|Corp|Fig|Art|Vol|"
    "vs|cf|ca|approx|Jan|Feb|Aug|Sep|Sept|Oct|Nov|Dec"
)
_RULES = (
    (f"[{BREAK}{_NO_BREAK}]", " "),
    # A full stop that ends no sentence: after an abbreviation, an initial or an item's number.
    (
        rf"\b(?:{_ABBREVIATIONS}|\pL\.\pL|\p{{Lu}})\.|(?m:^ *\d\d?\.)",
        rf"\0{_NO_BREAK}",
    ),
    (r"\b((?:[Nn]o|pp?|c)\.)( \d)", rf"\1{_NO_BREAK}\2"),
    (rf"[.!?]{_CLOSERS}{_SPACE}|[。！？]+{_CLOSERS}", rf"\0{BREAK}"),
    # A line that starts in lower case goes on with the one before it.
    (r"\n *[^\p{Ll} ]", rf"{BREAK}\0"),
    (_NO_BREAK, ""),
)


def with_breaks(text: tf.Tensor) -> tf.Tensor:
    """Puts `BREAK` between the sentences, headings and list items of each string."""
    for pattern, rewrite in _RULES:
        text = tf.strings.regex_replace(text, pattern, rewrite)
    return text


def split_sentences(text: tf.Tensor) -> tf.Tensor:
    """The sentences of one string, as they are written."""
    sentences = tf.strings.strip(tf.strings.split(with_breaks(text), BREAK))
    return tf.boolean_mask(sentences, sentences != "")
