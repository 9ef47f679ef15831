"""Checksummed downloads, kept in the user's cache."""

import logging
from pathlib import Path

import pooch

from nli_layers.errors import InputError

log = logging.getLogger(__name__)


def fetch(url: str, sha256: str) -> Path:
    """The cached copy of `url`. Nothing with another sum is kept."""
    cache = Path(pooch.os_cache("nli_layers"))
    name = url.rsplit("/", 1)[-1]
    log.info("Taking %s from %s, or downloading it there.", name, cache)
    advice = f"Fetch {url} by hand and pass it with `train_data=PATH`."
    try:
        return Path(pooch.retrieve(url, f"sha256:{sha256}", fname=name, path=cache))
    except OSError as error:
        raise InputError(f"Cannot download {name} ({type(error).__name__}).\n{advice}") from error
    except ValueError as error:
        raise InputError(f"The download's SHA-256 is not {sha256}.\n{advice}") from error
