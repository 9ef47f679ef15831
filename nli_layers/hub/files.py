"""The files of a pretrained model, on Hugging Face or in a folder."""

import dataclasses
import json
import sys
from http import HTTPStatus
from pathlib import Path
from typing import Any

from nli_layers.errors import InputError, reading_stored

HUB = "hf://"


class MissingFileError(InputError):
    """The model is known to have no such file."""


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
        """None only if the hub says, or has said before, that there is no such file."""
        import huggingface_hub  # Slow to import.
        from huggingface_hub import errors

        repository, _, revision = self.source.removeprefix(HUB).partition("@")
        file: dict[str, Any] = {
            "repo_id": repository,
            "filename": name,
            "revision": revision or None,
        }
        bar = _progress_bar(repository) if name.endswith(".safetensors") else None
        try:
            return Path(huggingface_hub.hf_hub_download(**file, tqdm_class=bar))
        except errors.HFValidationError as error:
            raise InputError(f"{self.source} is no name of the form {HUB}OWNER/NAME.") from error
        except errors.RemoteEntryNotFoundError:
            return None
        except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
            answer = error if isinstance(error, errors.HfHubHTTPError) else error.__cause__
            status = answer.response.status_code if isinstance(answer, errors.HfHubHTTPError) else 0
            # A mirror's 404 does not say what is missing. Every model has a config.json.
            is_missing = status == HTTPStatus.NOT_FOUND and name != "config.json"
            cached = huggingface_hub.try_to_load_from_cache(**file)
            if is_missing or cached is huggingface_hub._CACHED_NO_EXIST:
                return None
            if isinstance(error, errors.GatedRepoError):
                advice = "it is gated. Accept its terms on its page, and run `hf auth login`"
            elif status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
                advice = (
                    "the hub has no such model or revision, or does not show it to you. Check the "
                    "spelling and, if it is private, run `hf auth login`"
                )
            else:
                cause = f"answers {status}" if status else "cannot be reached over the network"
                advice = f"the hub {cause}, and the cache has no whole copy. Try again"
            raise InputError(
                f"Cannot download {self.source}: {advice}. A folder with a copy of it also works."
            ) from error


def _progress_bar(repository: str) -> Any:
    """The hub's own bar, with the file's size. This one names the model, and shows in a log too."""
    from huggingface_hub.utils import tqdm

    class Bar(tqdm):
        def __init__(self, **options: Any) -> None:
            seconds = 0.1 if sys.stderr.isatty() else 10
            own = {"desc": f"Downloading {repository}", "mininterval": seconds, "disable": False}
            super().__init__(**options | own)

    return Bar


def is_hugging_face(source: str) -> bool:
    if source.startswith(HUB):
        return True
    if not (path := Path(source, "config.json")).is_file():
        return False
    with reading_stored(path):
        return "model_type" in json.loads(path.read_bytes())
