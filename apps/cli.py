"""The command line. It checks the flags, and only then imports TensorFlow and runs the command."""

import atexit
import contextlib
import functools
import gc
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from nli_apps.flag_parsing import parse, spelled_as_flags
from nli_apps.process import quiet_start, rare_collections, shown_on_stderr
from nli_apps.settings.autosum import AutosumSettings
from nli_apps.settings.schema import SettingError
from nli_apps.settings.shared import AppSettings
from nli_apps.settings.snli import SnliSettings

NEEDED = ("tensorflow", "tensorflow_text")
NOT_INSTALLED = (
    "The apps need {}, which a full install brings on Linux and on Macs with Apple silicon. "
    "The layers work without."
)
NO_GPU = (
    "An NVIDIA driver is installed, but TensorFlow sees no GPU, so this runs on the CPU. "
    "`pip install '.[gpu]'` brings its CUDA libraries."
)


def snli() -> None:
    main(SnliSettings)


def autosum() -> None:
    main(AutosumSettings)


@rare_collections()
def main(kind: type[AppSettings]) -> None:
    """Runs the command in `sys.argv`."""
    # Results are UTF-8, whatever the locale.
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    spell = functools.partial(spelled_as_flags, kind=kind)
    try:
        command, texts, settings = read_command(kind, sys.argv[1:])
    except SettingError as error:
        _fail(spell(str(error)), status=2)
    except OSError as error:
        _fail(str(error))

    if missing := [name for name in NEEDED if not importlib.util.find_spec(name)]:
        _fail(NOT_INSTALLED.format(" and ".join(missing)))
    # Otherwise Python spends most of a second on the way out, looking for cycles in TensorFlow.
    atexit.register(gc.freeze)
    with quiet_start():
        from nli_layers.devices.precision import misses_a_gpu

        run, gpu_is_missed = _find_command(command, texts, settings), misses_a_gpu()
    if gpu_is_missed:
        print(NO_GPU, file=sys.stderr)
    with shown_on_stderr(spell), _errors_as_exits(spell):
        run()
        sys.stdout.flush()


def read_command(kind: type[AppSettings], arguments: list[str]) -> tuple[str, list[str], Any]:
    """The command's name, its texts and its checked settings."""
    given, command, texts = parse(kind, arguments)
    settings = kind.of(given)
    wanted = kind.text_counts.get(command, 0)
    if wanted and len(texts) != (0 if settings.input else wanted):
        what = "two texts, each" if wanted == 2 else "one text"
        raise SettingError(f"{command} takes {what} in quotes, or else `input=FILE`.")
    if not wanted and texts:
        raise SettingError(f"{command} takes only flags. Received: {texts[0]!r}")
    settings.check(command)
    return command, texts, settings


def _find_command(command: str, texts: list[str], settings: AppSettings) -> Callable[[], object]:
    """Only the commands that train import what it takes to train."""
    if command == "train":
        app = importlib.import_module(f"nli_apps.{settings.app}")
        return functools.partial(app.train, **{x: getattr(settings, x) for x in settings.given})
    from nli_apps.commands import COMMANDS

    if command not in COMMANDS:
        from nli_apps.snli_commands import TRAINING_COMMANDS

        return functools.partial(TRAINING_COMMANDS[command], settings)
    return functools.partial(COMMANDS[command], settings, *texts)


@contextlib.contextmanager
def _errors_as_exits(spell: Callable[[str], str]) -> Iterator[None]:
    from tensorflow import errors

    from nli_layers.errors import InputError, printable

    try:
        yield
    except InputError as error:
        _fail(printable(spell(str(error))))
    except BrokenPipeError:  # As after `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        _fail(printable(f"{error.filename}: {error.strerror}." if error.filename else str(error)))
    except (
        errors.ResourceExhaustedError,
        errors.OutOfRangeError,
        errors.PermissionDeniedError,
        errors.UnavailableError,
    ) as error:
        # TensorFlow's words for a full disk or memory, a size limit, a read-only folder and a
        # worker that is gone.
        _fail(printable(re.sub(r"\{\{.*?\}\} ", "", error.message).splitlines()[0]))
    except KeyboardInterrupt:
        _fail("Interrupted.", status=130)


def _fail(message: str, status: int = 1) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(status)
