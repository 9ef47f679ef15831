"""The flags that both apps have."""

from collections.abc import Iterable, Sequence

from absl import flags


class Section:
    """Defines flags under one heading of `--help`."""

    def __init__(self, values: flags.FlagValues, heading: str) -> None:
        self._values, self._heading = values, heading

    def text(self, name: str, default: str | None, help: str) -> None:
        self._add(
            flags.Flag(flags.ArgumentParser(), flags.ArgumentSerializer(), name, default, help)
        )

    def texts(self, name: str, default: Sequence[str], help: str) -> None:
        self._add(flags.Flag(flags.ListParser(), flags.CsvListSerializer(","), name, default, help))

    def choice(self, name: str, choices: Sequence[str], help: str) -> None:
        """The first choice is the default."""
        self._add(flags.EnumFlag(name, choices[0], help, choices))

    def switch(self, name: str, default: bool, help: str) -> None:
        self._add(flags.BooleanFlag(name, default, help))

    def count(self, name: str, default: int, help: str, least: int = 1) -> None:
        parser = flags.IntegerParser(least, 2**31 - 1)
        parser.syntactic_help = f"an integer from {least}"
        self._add(flags.Flag(parser, flags.ArgumentSerializer(), name, default, help))

    def number(self, name: str, default: float, help: str, most: float | None = None) -> None:
        parser = flags.FloatParser(0, most)
        self._add(flags.Flag(parser, flags.ArgumentSerializer(), name, default, help))

    def _add(self, flag: flags.Flag) -> None:
        flags.DEFINE_flag(flag, self._values, self._heading)


def shared_flags(app: str, columns: Iterable[str]) -> flags.FlagValues:
    values = flags.FlagValues()

    files = Section(values, "Files")
    files.switch("help", False, "Show this text.")
    files.texts("train_data", [], "Files to train on.")
    files.texts(
        "train_weights", [], "For each file, how often an epoch shows its rows. Default: 1."
    )
    files.text(
        "dev_data", None, "Rows that choose the best model. Default: held-out training rows."
    )
    files.text("test_data", None, "Rows to evaluate on.")
    files.text("input", None, "Rows to predict, explain or inspect; - for standard input.")
    files.text(
        "output", None, "A file for the results: JSON; predict's also .csv; explain's .html."
    )
    files.text("report", None, "Where evaluate writes an HTML report.")
    files.text("model", f"builtin:presets/{app}", "The model folder to evaluate, run or export.")
    files.text("init_from", None, "A model folder to start from. Its architecture is kept.")
    files.text("run_dir", f"runs/{app}", "Where train keeps its model, checkpoint and logs.")
    files.text("export_dir", f"saved_models/{app}", "Where numbered exports go; empty for none.")

    reading = Section(values, "Reading")
    reading.text("encoding", None, "The files' encoding. Default: detected.")
    reading.switch(
        "skip_bad_rows", False, "Count bad rows and go on, where the default is to stop."
    )
    for column in columns:
        reading.text(f"{column}_column", None, f"The {column} column's name or position.")

    training = Section(values, "Training")
    training.count("epochs", 10, "The most passes over the data, apart from --final_epochs.")
    training.count("batch_size", 64, "Rows in a step.")
    training.count("pool_batches", 100, "Batches whose rows are sorted together, to save padding.")
    training.number("learning_rate", 0.002, "Adam's highest rate.")
    training.choice("schedule", ["linear", "cosine", "step", "constant"], "How the rate falls.")
    training.number("warmup", 0.05, "The share of the steps over which the rate rises.", most=0.99)
    training.count("halve_every", 2, "Epochs between halvings, under --schedule=step.")
    training.count("final_epochs", 0, "Further epochs at --final_learning_rate.", least=0)
    training.number("final_learning_rate", 0.00001, "The rate of the final epochs.")
    training.number("clip_norm", 5.0, "The limit on the gradients' global norm; 0 for none.")
    training.count("patience", 3, "Stop after this many dev checks without a best; 0 never.", 0)
    training.count("dev_every", 1, "Epochs between dev checks.")
    training.count("seed", 0, "Fixes every random choice. A CPU run repeats exactly.", least=0)
    training.choice(
        "precision",
        ["auto", "float32", "mixed_float16", "mixed_bfloat16"],
        "auto is mixed_float16 on a GPU and float32 on a CPU.",
    )
    training.count("min_count", 2, "How often a token must occur to enter a learned vocabulary.")
    training.count("max_vocabulary", 100_000, "The most tokens in a learned vocabulary.", least=10)
    return values
