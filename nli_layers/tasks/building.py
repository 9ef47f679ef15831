"""Keeps track of which function built a model, so that a run can build its like again."""

import functools
import inspect
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from nli_layers.errors import InputError, reading_stored
from nli_layers.tasks.task import Task

DesignT = TypeVar("DesignT")


def build_note(build: Callable[..., Any], default: Callable[..., Any]) -> dict[str, str]:
    """What a run and a model folder store about a user's own function: its name."""
    while isinstance(build, functools.partial):
        build = build.func
    name = build.__name__ if inspect.isroutine(build) else type(build).__name__
    return {} if build is default else {"build": name}


def stored_design(kind: type[DesignT], start: Task, note: dict[str, str]) -> DesignT:
    """The design of a model to go on from, for the function that `note` names."""
    if ("build" in start.settings) != ("build" in note):
        maker = start.settings.get("build", "the app's own build_model")
        raise InputError(f"{start.folder} was built by {maker}. From Python, pass that as `build`.")
    with reading_stored(Path(start.folder or "", "config.json")):
        return kind(**start.settings["model"])


def check_it_can_be_stored(task: Task) -> None:
    """A user's own model may hold a layer that does not load. That must show before training."""
    if "build" not in task.settings:
        return
    with tempfile.TemporaryDirectory() as folder:
        try:
            task.save(folder)
            task.load(folder)
        except (InputError, NotImplementedError, TypeError) as error:
            raise InputError(
                "The model that `build` makes cannot be stored and loaded. It may hold no Lambda "
                f"layer, and its own layers must be registered. {error.__cause__ or error}"
            ) from error
