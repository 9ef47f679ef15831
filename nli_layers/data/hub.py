"""The files of a pretrained model, on Hugging Face or in a folder."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from nli_layers.errors import InputError, reading_stored

HUB = "hf://"


class MissingFileError(InputError):
    """The model has no such file, or it cannot be had."""


@dataclasses.dataclass(frozen=True)
class ModelFiles:
    """`source` is a folder, or `hf://OWNER/NAME` with an optional `@REVISION`."""

    source: str

    def path(self, name: str) -> Path:
        """Downloads the file, if need be."""
        path = self._download(name) if self.source.startswith(HUB) else Path(self.source, name)
        if not path or not path.is_file():
            raise MissingFileError(f"{self.source} has no {name}.")
        return path

    def has(self, name: str) -> bool:
        try:
            return bool(self.path(name))
        except MissingFileError:
            return False

    def json(self, name: str) -> Any:
        with reading_stored(path := self.path(name)):
            return json.loads(path.read_bytes())

    def lines(self, name: str) -> list[str]:
        with reading_stored(path := self.path(name)):
            return path.read_text("utf-8-sig").removesuffix("\n").split("\n")

    def _download(self, name: str) -> Path | None:
        from huggingface_hub import errors, hf_hub_download  # Slow to import.

        repository, _, revision = self.source.removeprefix(HUB).partition("@")
        try:
            return Path(hf_hub_download(repository, name, revision=revision or None))
        except errors.RemoteEntryNotFoundError:
            return None
        except errors.LocalEntryNotFoundError as error:
            raise MissingFileError(
                f"Cannot download {name} of {self.source}: the hub cannot be reached or refuses "
                "it, and the cache has no copy. A folder with a copy of the model also works."
            ) from error
        except (errors.HfHubHTTPError, errors.HFValidationError) as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"Cannot download {self.source}: {cause}") from error
