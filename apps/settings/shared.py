"""The settings that both apps have."""

import abc
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from nli_apps.settings.schema import SettingError, Settings, Source, names_in, path, setting


def column(name: str) -> Any:
    return setting(None, f"The {name} column's name or position.")


def for_each_app(template: str) -> dict[str, str]:
    return {app: template.format(app) for app in ("snli", "autosum")}


@dataclass(frozen=True)
class Files:
    """Files"""

    train_data: list[Source] = path([], "Files to train on.")
    train_weights: list[str] = setting(
        [], "For each file, how often an epoch shows its rows. Default: 1."
    )
    dev_data: Source | None = path(None, "Rows that choose the best model. Default: held out.")
    test_data: Source | None = path(None, "Rows to evaluate on.")
    input: str | None = path(None, "Rows to predict, explain or inspect; - for standard input.")
    output: str | None = path(None, "For the results: JSON; predict's also .csv; explain's .html.")
    report: str | None = path(None, "Where evaluate writes an HTML report.")
    model: str = path(for_each_app("builtin:presets/{}"), "The model to evaluate, run or export.")
    init_from: str | None = setting(None, "A model folder to start from. Its architecture is kept.")
    run_dir: str = path(for_each_app("runs/{}"), "Where train keeps its model and its logs.")
    export_dir: str | None = path(
        for_each_app("saved_models/{}"), "Where numbered exports go; empty for none."
    )


@dataclass(frozen=True)
class Reading:
    """Reading"""

    encoding: str | None = setting(None, "The files' encoding. Default: detected.", identity=False)
    skip_bad_rows: bool = setting(
        False, "Count bad rows and go on, and do not stop.", identity=False
    )
    id_column: str | None = column("id")


@dataclass(frozen=True)
class Training:
    """Training"""

    epochs: int = setting(
        {"snli": 10, "autosum": 20},
        "The most passes over the data, before --final_epochs.",
        least=1,
    )
    batch_size: int = setting({"snli": 64, "autosum": 16}, "Rows in a step.", least=1)
    min_batches: int = setting(
        1, "A small file gets smaller batches, so that an epoch has about this many.", least=1
    )
    pool_batches: int = setting(
        100, "Batches whose rows are sorted together, to save padding.", least=1
    )
    optimizer: str = setting(
        "adam",
        "muon orthogonalises each matrix's update, and leaves the other weights to Adam.",
        choices=["adam", "muon"],
    )
    learning_rate: float = setting(0.002, "The optimiser's highest rate.")
    schedule: str = setting(
        "linear", "How the rate falls.", choices=["linear", "cosine", "step", "constant"]
    )
    warmup: float = setting(0.05, "The share of the steps over which the rate rises.", most=0.99)
    halve_every: int = setting(2, "Epochs between halvings, under --schedule=step.", least=1)
    final_epochs: int = setting(0, "Further epochs at --final_learning_rate.")
    final_learning_rate: float = setting(0.00001, "The rate of the final epochs.")
    weight_decay: float = setting(
        0, "Decoupled decay of the kernels: not of biases, gains or embeddings."
    )
    clip_norm: float = setting(5.0, "The global norm that gradients are clipped to; 0 for none.")
    patience: int = setting(3, "Stop after this many dev checks without a best; 0 never.")
    dev_every: int = setting(1, "Epochs between dev checks.", least=1)
    seed: int = setting(0, "Fixes every random choice.")
    deterministic: bool = setting(
        False, "On a CPU, repeat a run to the last bit. It trains more slowly.", identity=False
    )
    precision: str = setting(
        "auto",
        "auto is float32, but mixed_float16 for training on a GPU.",
        choices=["auto", "float32", "mixed_float16", "mixed_bfloat16"],
    )
    min_count: int = setting(2, "How often a token must occur to enter a vocabulary.", least=1)
    max_vocabulary: int = setting(
        {"snli": 100_000, "autosum": 20_000}, "The most tokens in a learned vocabulary.", least=10
    )


def shared_commands(
    training: set[str], reading: set[str], of_targets: set[str], stored: set[str]
) -> dict[str, set[str]]:
    """The commands that both apps have, each with the settings that it uses.

    Args:
        training, reading: The app's own settings for these jobs.
        of_targets: Those of `reading` that only a row's label or summary needs.
        stored: What a model stores, and a command may override.
    """
    model, data = {"model", *stored}, {"train_data", "dev_data", "test_data"}
    answering = model | {"input", "output"} | (reading - of_targets)
    return {
        "train": (names_in(Files, Training) - {"model", "input", "report"})
        | training
        | reading
        | stored,
        "evaluate": model | reading | {"test_data", "output", "report"},
        "predict": answering,
        "explain": answering,
        "inspect": (answering | data | of_targets) - {"skip_bad_rows"},
        "export": model | {"export_dir"},
    }


@dataclass(frozen=True)
class AppSettings(Files, Training, Settings, abc.ABC):
    """What both apps do with their settings."""

    usage: ClassVar[str]
    # Each command, with the settings that it uses.
    commands: ClassVar[dict[str, set[str]]]
    # For the commands that take texts, how many.
    text_counts: ClassVar[dict[str, int]] = {"predict": 2, "explain": 2}

    @property
    def export_command(self) -> str:
        flags = [f"--model={Path(self.run_dir, 'model')}", f"--export_dir={self.export_dir}"]
        return shlex.join([f"nli-{self.app}", "export", *flags])

    @abc.abstractmethod
    def check(self, command: str) -> None:
        """Raises `SettingError` for settings that do not go together, or with the command."""

    def check_used(self, command: str) -> None:
        """A setting that would be ignored is refused: whoever gave it expects an effect."""
        if command == "train" and "model" in self.given:
            raise SettingError(
                "train takes no `model`. It starts from `init_from`, and fills `run_dir`."
            )
        if unused := sorted(self.given - self.commands[command]):
            users = [name for name, used in self.commands.items() if unused[0] in used]
            raise SettingError(
                f"{command} does not use {', '.join(f'`{name}`' for name in unused)}. "
                f"`{unused[0]}` is for {', '.join(users)}."
            )

    def check_files(self, command: str) -> None:
        if command == "explain" and not (self.output or ".html").lower().endswith(
            (".html", ".htm")
        ):
            raise SettingError("explain draws its heat maps in a page: give `output=FILE.html`.")
        if command == "inspect" and not self.given & {
            "input",
            "train_data",
            "dev_data",
            "test_data",
        }:
            raise SettingError("inspect needs `input=FILE`, or `train_data` and `test_data`.")
        if command == "evaluate" and self.test_data is None:
            raise SettingError("evaluate needs `test_data=FILE`.")
        if command == "export" and not self.export_dir:
            raise SettingError("export needs `export_dir`.")
        if len(self.train_weights) not in (0, len(self.train_data)):
            raise SettingError("`train_weights` needs one entry for each file of `train_data`.")
        if not all(re.fullmatch(r"\d*\.?\d+", w) and float(w) for w in self.train_weights):
            raise SettingError("`train_weights` takes numbers above zero.")

    def protect_inputs(self, more_inputs: list[Any], more_outputs: list[str | None]) -> None:
        """Refuses an output that would replace an input or a file of the model."""
        sources = [*self.train_data, self.dev_data, self.test_data, self.input, *more_inputs]
        inputs = ["/dev/stdin" if x == "-" else x for x in sources if isinstance(x, str)]
        inputs += map(str, Path(self.init_from or self.model).glob("*"))
        for output in filter(None, [self.output, self.report, *more_outputs]):
            if not os.path.exists(output):
                continue
            if not os.path.isfile(output):
                raise IsADirectoryError(f"{output} is a folder or a device. Name a file to write.")
            if any(os.path.exists(each) and os.path.samefile(each, output) for each in inputs):
                raise FileExistsError(f"{output} is an input, and would be overwritten.")
