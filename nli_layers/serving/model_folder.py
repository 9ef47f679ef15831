"""The model folder: `config.json`, the vocabularies and `model.keras`."""

import dataclasses
import json
import zipfile
from pathlib import Path
from typing import Any, Self

import keras

from nli_layers.atomic import staged, write_json
from nli_layers.errors import InputError, reading_stored
from nli_layers.migrations.configs import upgraded_model_settings
from nli_layers.text.vocabulary import Vocabulary

FORMAT_VERSION = 5
# Settings that come from training, and may change within a run.
FITTED = ("temperature", "scripts", "common_words")


@dataclasses.dataclass(frozen=True)
class ModelFolder:
    """What a model folder holds.

    Each vocabulary is a file `NAME.txt`, one token to a line. If SentencePiece finds its tokens,
    that model is `NAME.model`.
    """

    task: str
    settings: dict[str, Any]
    vocabularies: dict[str, Vocabulary]
    model: keras.Model

    def write(self, folder: Path) -> None:
        """Creates `folder` whole or, where it holds this very model, renews the weights."""
        files = {f"{name}.txt": _as_text(each) for name, each in self.vocabularies.items()}
        for name, each in self.vocabularies.items():
            if each.sentencepiece_model:
                files[f"{name}.model"] = each.sentencepiece_model
        config = {
            "format_version": FORMAT_VERSION,
            "task": self.task,
            "vocabularies": list(self.vocabularies),
            "settings": self.settings,
        }
        if not folder.exists() or not any(folder.iterdir()):
            with staged(folder) as draft:
                draft.mkdir()
                for name, content in files.items():
                    (draft / name).write_bytes(content)
                write_json(draft / "config.json", config)
                self.model.save(draft / "model.keras")
        elif all(_holds(folder / name, content) for name, content in files.items()) and _is_same(
            folder / "config.json", config
        ):
            with staged(folder / "model.keras") as draft:
                self.model.save(draft)
            write_json(folder / "config.json", config)
        else:
            raise InputError(f"{folder} holds something other than this model. Choose another.")

    @classmethod
    def read(cls, folder: Path, task: str) -> Self:
        """Runs no code from the folder: Keras loads it in safe mode."""
        if not (folder / "config.json").is_file():
            hint = f" Did you mean {folder / 'model'}?" if (folder / "model").is_dir() else ""
            raise InputError(f"{folder} is not a model folder: it has no config.json.{hint}")
        with reading_stored(folder / "config.json"):
            config = json.loads((folder / "config.json").read_bytes())
            if config["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{folder} has format version {config['format_version']}, and this "
                    f"nli_layers reads up to {FORMAT_VERSION}. Upgrade nli_layers."
                )
            if config["task"] != task:
                raise InputError(f"{folder} holds a model for {config['task']}, not for {task}.")
            settings, names = config["settings"], list(config["vocabularies"])
        vocabularies = {name: _read_vocabulary(folder, name) for name in names}
        with reading_stored(path := folder / "model.keras"), zipfile.ZipFile(path) as archive:
            if member := archive.testzip():
                raise ValueError(f"the checksum of its {member} is wrong")
            # An absolute path, so that Keras cannot take it for the address of a remote model.
            model = keras.saving.load_model(path.absolute(), compile=False, safe_mode=True)
        return cls(task, settings, vocabularies, model)


def _read_vocabulary(folder: Path, name: str) -> Vocabulary:
    with reading_stored(path := folder / f"{name}.txt"):
        tokens = path.read_text("utf-8-sig").split("\n")[:-1]
        if not (model := folder / f"{name}.model").exists():
            return Vocabulary(tokens)
    with reading_stored(f"{path} or {model.name}"):
        return Vocabulary(tokens, model.read_bytes())


def _as_text(vocabulary: Vocabulary) -> bytes:
    return "".join(token + "\n" for token in vocabulary.tokens).encode()


def _is_same(path: Path, config: dict[str, Any]) -> bool:
    """Whether the config in `path` describes the same model, in whatever format."""

    def identity(each: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        settings = {key: x for key, x in each["settings"].items() if key not in FITTED}
        return each["task"], json.loads(json.dumps(upgraded_model_settings(each["task"], settings)))

    with reading_stored(path):
        return path.is_file() and identity(json.loads(path.read_bytes())) == identity(config)


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content
