"""Condenses a car owner's question and a technician's answer into a short conclusion.

autosum.py [train] --flagfile=apps/flags/autosum.cfg --train_data=FILE
autosum.py evaluate --test_data=FILE [--model=FOLDER] [--output=FILE] [--report=FILE]
autosum.py predict QUESTION ANSWER [--model=FOLDER]
autosum.py predict --input=FILE [--model=FOLDER] [--output=FILE]
autosum.py explain QUESTION ANSWER [--model=FOLDER] [--output=FILE.html]
autosum.py inspect --input=FILE
autosum.py export [--model=FOLDER] [--export_dir=FOLDER]

A model stores its cuts, tags and decoding. Give such a flag to any command to override it.
"""

from dataclasses import dataclass
from typing import Any

from nli_apps.settings.schema import SettingError, names_in, setting
from nli_apps.settings.shared import AppSettings, Reading, column, shared_commands


@dataclass(frozen=True)
class ChatReading(Reading):
    """Reading"""

    question_column: str | None = column("question")
    answer_column: str | None = column("answer")
    summary_column: str | None = column("summary")


@dataclass(frozen=True)
class ChatText:
    """Text"""

    question_characters: int = setting(80, "Where the generator's question is cut.", least=1)
    answer_characters: int = setting(400, "Where the generator's answer is cut.", least=1)
    drop_placeholders: bool = setting(True, "Drop [语音], [图片] and their kin before cutting.")
    asker_tags: list[str] = setting([], "More names that tag the asker's turns.")
    answerer_tags: list[str] = setting([], "More names that tag the answerer's turns.")


@dataclass(frozen=True)
class Architecture:
    """Model"""

    architecture: str = setting(
        "gru", "The encoder and the decoder.", choices=["gru", "lstm", "transformer"]
    )
    speaker_roles: bool = setting(True, "Turn the speaker tags into an embedding.")
    attention: bool = setting(True, "Without it, a recurrent model is plain seq2seq.")
    pointer: bool = setting(True, "Let the decoder copy source tokens.")
    tie_weights: bool = setting(True, "Use the embedding as the output layer.")
    embedding_width: int = setting(96, "The embeddings' width, and so a Transformer's.", least=1)
    dropout: float = setting(0.3, "Dropout on embeddings and states.", most=0.99)
    units: int = setting(96, "A recurrent decoder's width, and its encoder's each way.", least=1)
    attention_units: int = setting(64, "The width of the additive attention.", least=1)
    attention_dropout: float = setting(0.0, "Dropout on the additive attention.", most=0.99)
    attend_first: bool = setting(
        False, "Attend from the previous recurrent state, not the new one."
    )
    coverage: bool = setting(False, "Show the additive attention what it has covered.")
    follow_copies: bool = setting(True, "Draw that attention to the token after the one copied.")
    layers: int = setting(2, "A Transformer's blocks in the encoder, and in the decoder.", least=1)
    heads: int = setting(4, "A Transformer's attention heads.", least=1)
    kernel_size: int = setting(
        3, "The tokens in a convolution before a Transformer's encoder; 0 for none."
    )


@dataclass(frozen=True)
class SummaryTraining:
    """Training"""

    embeddings: str = setting(
        "random",
        "random; or a BERT-style encoder's keras-hub preset, hf:// name or folder, to start from "
        "its table.",
    )
    shared_vocabulary: bool = setting(True, "One vocabulary for both sides, not one each.")
    drop_pleasantries: bool = setting(False, "Learn no Chinese greetings, farewells or adverts.")
    max_summary_tokens: int = setting(64, "Where summaries are cut in training.", least=1)
    teacher_forcing: float = setting(1.0, "How often the true token is fed back, at first.", most=1)
    final_teacher_forcing: float = setting(1.0, "The same, by the last epoch.", most=1)
    end_weight: float = setting(1.0, "The end token's weight in the loss.")
    coverage_weight: float = setting(0.0, "The weight of the coverage loss.")
    sample_every: int = setting(500, "Steps between sample summaries; 0 for none.")
    max_dev_rows: int = setting(1000, "How many of the dev rows each dev check decodes.", least=1)
    keep_best_by: str = setting(
        "competition_score",
        "The dev score that chooses the model.",
        choices=["competition_score", "rouge_1", "rouge_2", "rouge_l", "exact_match"],
    )


@dataclass(frozen=True)
class Decoding:
    """Decoding"""

    decoding: str = setting(
        "beam",
        "extract quotes the best sentences, and trains a scorer for them; beam writes new text; "
        "consensus quotes what the generator's samples agree with.",
        choices=["beam", "consensus", "extract"],
    )
    max_length: int = setting(64, "The most tokens in a summary.", least=1)


@dataclass(frozen=True)
class ExtractionOptions:
    """Extraction"""

    length_offset: int = setting(20, "A higher one gives longer summaries.")


@dataclass(frozen=True)
class ConsensusOptions:
    """Consensus"""

    samples: int = setting(32, "How many summaries are drawn, to judge by.", least=1)
    candidates: list[str] = setting(
        ["extracts"], "extracts of the answer, samples, or both.", choices=["extracts", "samples"]
    )
    sample_padding: int = setting(30, "Characters added to samples, for longer summaries.")


@dataclass(frozen=True)
class BeamSearchOptions:
    """Beam search"""

    beam_width: int = setting(3, "1 is greedy search.", least=1)
    min_length: int = setting(1, "The fewest tokens in a summary.")
    length_penalty: float = setting(0.7, "The exponent of the length that divides the score.")
    length_form: str = setting(
        "power", "length^α, or ((5 + length) / 6)^α.", choices=["power", "gnmt"]
    )
    coverage_penalty: float = setting(0.0, "The weight of GNMT's coverage term.")
    no_repeat_ngram: int = setting(4, "No run of this many tokens twice; 0 for no limit.")


DECODING_SECTIONS = (Decoding, ExtractionOptions, ConsensusOptions, BeamSearchOptions)


@dataclass(frozen=True)
class AutosumSettings(
    AppSettings,
    ChatReading,
    ChatText,
    Architecture,
    SummaryTraining,
    Decoding,
    ExtractionOptions,
    ConsensusOptions,
    BeamSearchOptions,
):
    app = "autosum"
    usage = __doc__
    commands = shared_commands(
        training=names_in(Architecture, SummaryTraining),
        reading=names_in(ChatReading),
        of_targets={"summary_column"},
        stored=names_in(ChatText, *DECODING_SECTIONS),
    )

    @property
    def overrides(self) -> dict[str, Any]:
        """Of what a trained model stores, the settings that the user gave."""
        changes = self._given_in(ChatText) | self._given_in(Decoding)
        # A setting of one way of decoding would do nothing under another, so it chooses its own.
        for way, section in (
            ("extract", ExtractionOptions),
            ("consensus", ConsensusOptions),
            ("beam", BeamSearchOptions),
        ):
            if own := self._given_in(section):
                changes = {"decoding": way} | changes | own
        return changes

    def check(self, command: str) -> None:
        self.check_used(command)
        self.check_files(command)
        if command == "train" and not self.train_data:
            raise SettingError("train needs `train_data=FILE`.")
        if not self.candidates:
            raise SettingError("`candidates` takes extracts, samples or extracts,samples.")
        if command == "train" and not self.init_from:
            self._check_model()
        self.protect_inputs([], [])

    def _check_model(self) -> None:
        if self.architecture == "transformer":
            if self.embedding_width % self.heads:
                raise SettingError("`heads` must divide `embedding_width`.")
            if not self.attention or self.coverage:
                raise SettingError("`attention=False` and `coverage` are for gru and lstm only.")
        elif not self.attention and (self.pointer or self.coverage):
            raise SettingError("`attention=False` needs `pointer=False` and `coverage=False`.")

    def _given_in(self, section: type) -> dict[str, Any]:
        return {name: x for name, x in self.values_in(section).items() if name in self.given}
