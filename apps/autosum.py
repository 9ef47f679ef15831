"""Condenses a car owner's question and a technician's answer into a short conclusion.

autosum.py [train] --flagfile=apps/flags/autosum.cfg --train_data=FILE
autosum.py evaluate --test_data=FILE [--model=FOLDER] [--output=FILE] [--report=FILE]
autosum.py predict QUESTION ANSWER [--model=FOLDER]
autosum.py predict --input=FILE [--model=FOLDER] [--output=FILE]
autosum.py explain QUESTION ANSWER [--model=FOLDER] [--output=FILE.html]
autosum.py inspect --input=FILE
autosum.py export [--model=FOLDER] [--export_dir=FOLDER]

A model stores its cuts and its decoding. Give one of those flags to any command to override it.
"""

from absl import flags

from nli_apps import command_line
from nli_apps.shared_flags import Section, shared_flags


def define_flags() -> flags.FlagValues:
    values = shared_flags("autosum", ["question", "answer", "summary", "id"])
    for name, default in (("batch_size", 16), ("epochs", 20), ("max_vocabulary", 20_000)):
        values.set_default(name, default)

    text = Section(values, "Text")
    text.count("question_characters", 80, "Where the question is cut.")
    text.count("answer_characters", 400, "Where the answer is cut.")
    text.switch("drop_placeholders", True, "Drop [语音], [图片] and their kin before cutting.")
    text.switch("speaker_roles", True, "Turn the speaker tags into an embedding.")
    text.switch("drop_pleasantries", False, "Learn no Chinese greetings, farewells or adverts.")
    text.count("max_summary_tokens", 64, "Where summaries are cut in training.")
    text.switch("shared_vocabulary", True, "One vocabulary for both sides, not one each.")

    model = Section(values, "Model")
    model.choice("architecture", ["gru", "lstm", "transformer"], "The encoder and the decoder.")
    model.switch("attention", True, "Without it, a recurrent model is plain seq2seq.")
    model.switch("pointer", True, "Let the decoder copy source tokens.")
    model.switch("tie_weights", True, "Use the embedding as the output layer.")
    model.text(
        "embeddings",
        "random",
        "random; or a BERT-style encoder's keras-hub preset, hf:// name or folder, to start from "
        "its table.",
    )
    model.count("embedding_width", 96, "The embeddings' width, and so a Transformer's.")
    model.number("dropout", 0.3, "Dropout on embeddings and states.", most=0.99)

    recurrent = Section(values, "Recurrent models")
    recurrent.count("units", 96, "The decoder's width, and the encoder's each way.")
    recurrent.count("attention_units", 64, "The width of the additive attention.")
    recurrent.number("attention_dropout", 0.0, "Dropout on the attention weights.", most=0.99)
    recurrent.switch("attend_first", False, "Attend from the previous state, not the new one.")
    recurrent.switch("coverage", False, "Show the additive attention what it has covered.")
    recurrent.switch("follow_copies", True, "Draw attention to the token after the one copied.")

    transformer = Section(values, "Transformer")
    transformer.count("layers", 2, "Blocks in the encoder, and in the decoder.")
    transformer.count("heads", 4, "Attention heads.")

    training = Section(values, "Training")
    training.number("teacher_forcing", 1.0, "The first chance of feeding the true token back.", 1)
    training.number("final_teacher_forcing", 1.0, "That chance by the last epoch.", most=1)
    training.number("end_weight", 1.0, "The end token's weight in the loss.")
    training.number("coverage_weight", 0.0, "The weight of the coverage loss.")
    training.count("sample_every", 500, "Steps between sample summaries; 0 for none.", least=0)
    training.count("max_dev_rows", 1000, "How many of the dev rows each dev check decodes.")
    training.choice(
        "keep_best_by",
        ["competition_score", "rouge_1", "rouge_2", "rouge_l", "exact_match"],
        "The dev score that chooses the model.",
    )

    decoding = Section(values, "Decoding")
    decoding.choice("decoding", ["beam", "consensus"], "consensus reranks; beam is faster.")
    decoding.count("max_length", 64, "The most tokens in a sample, or in a beam's summary.")

    consensus = Section(values, "Consensus")
    consensus.count("samples", 32, "How many summaries the model draws, to judge candidates by.")
    consensus.texts("candidates", ["extracts"], "extracts of the answer, samples, or both.")
    consensus.count("sample_padding", 30, "Characters added to samples, for longer summaries.", 0)

    beam = Section(values, "Beam search")
    beam.count("beam_width", 3, "1 is greedy search.")
    beam.count("min_length", 1, "The fewest tokens in a summary.", least=0)
    beam.number("length_penalty", 0.7, "The exponent of the length that divides the score.")
    beam.choice("length_form", ["power", "gnmt"], "length^α, or ((5 + length) / 6)^α.")
    beam.number("coverage_penalty", 0.0, "The weight of GNMT's coverage term.")
    beam.count("no_repeat_ngram", 4, "No run of this many tokens twice; 0 for no limit.", 0)
    return values


def check(options: command_line.Options) -> None:
    if not options.candidates or not set(options.candidates) <= {"extracts", "samples"}:
        raise flags.Error("--candidates takes extracts, samples or extracts,samples.")
    if options.command != "train" or options.init_from:
        return
    if options.architecture == "transformer":
        if options.embedding_width % options.heads:
            raise flags.Error("--heads must divide --embedding_width.")
        if not options.attention or options.coverage:
            raise flags.Error("--noattention and --coverage are for gru and lstm only.")
    elif not options.attention and (options.pointer or options.coverage):
        raise flags.Error("--noattention needs --nopointer and --nocoverage.")


def main() -> None:
    command_line.run(define_flags(), __doc__, "nli_apps.autosum_workflow:AutosumWorkflow", check)


if __name__ == "__main__":
    main()
