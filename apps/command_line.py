"""Parses an app's command line, and only then imports TensorFlow and runs the command."""

import contextlib
import difflib
import importlib
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import NoReturn

from absl import flags

APPS = Path(__file__).parent
# A path that starts with this is one of the files that ship with the apps.
BUILTIN = "builtin:"
COMMANDS = ("train", "evaluate", "predict", "explain", "inspect", "export")
# An app has each of these commands if it has the flag.
OWN_COMMANDS = {"audit": "folds", "augment": "edited_pairs"}

Options = SimpleNamespace


def run(
    values: flags.FlagValues, usage: str, workflow: str, check: Callable[[Options], None]
) -> None:
    """Runs the command in `sys.argv`.

    Args:
        values: The app's flags.
        usage: The top of `--help`.
        workflow: `module:class` of the app's `Workflow`.
        check: Raises `flags.Error` for flags that do not go together.
    """
    # Results are UTF-8, whatever the locale.
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        options = parse(values, usage, sys.argv[1:])
        check(options)
    except flags.UnrecognizedFlagError as error:
        close = difflib.get_close_matches(error.flagname, list(values), n=1)
        hint = f"Did you mean --{close[0]}?" if close else "--help lists the flags."
        _fail(f"Unknown flag --{error.flagname}. {hint}", status=2)
    except (flags.Error, UnicodeDecodeError) as error:
        _fail(str(error), status=2)

    module, name = workflow.split(":")
    with _quiet_start():
        from tensorflow import errors

        from nli_layers.errors import InputError
        from nli_layers.terminal import printable
        from nli_layers.training.precision import misses_a_gpu

        workflow_class = getattr(importlib.import_module(module), name)
        gpu_is_missed = misses_a_gpu()
    _log_to_stderr()
    if gpu_is_missed:
        print(
            "An NVIDIA driver is installed, but TensorFlow sees no GPU, so this runs on the CPU. "
            "`pip install '.[gpu]'` brings its CUDA libraries.",
            file=sys.stderr,
        )
    try:
        getattr(workflow_class(options), options.command)()
        sys.stdout.flush()
    except InputError as error:
        _fail(printable(str(error)))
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


def parse(values: flags.FlagValues, usage: str, arguments: list[str]) -> Options:
    """The flags' values by name, with `command`, `texts`, `defaults` and the names `given`."""
    arguments = [
        argument.replace(f"--flagfile={BUILTIN}", f"--flagfile={APPS}/") for argument in arguments
    ]
    command, *texts = values(["", *arguments])[1:] or ["train"]
    if values.help:
        listing = (values.module_help(module) for module in values.flags_by_module_dict())
        print(usage, *listing, sep="\n")
        sys.exit(0)
    options = Options(
        command=command,
        texts=texts,
        given={name for name in values if values[name].present},
        defaults={name: values[name].default for name in values},
        **{name: _resolved(value) for name, value in values.flag_values_dict().items()},
    )
    commands = [*COMMANDS, *(name for name, flag in OWN_COMMANDS.items() if flag in values)]
    if command not in commands:
        raise flags.Error(f"Unknown command {command!r}. The commands: {', '.join(commands)}.")
    takes_texts = command in ("predict", "explain")
    if takes_texts and len(texts) != (0 if options.input else 2):
        raise flags.Error(f"{command} takes two texts, each in quotes, or else --input=FILE.")
    if not takes_texts and texts:
        raise flags.Error(f"{command} takes only flags. Received: {texts[0]!r}")
    if command == "explain" and not (options.output or ".html").lower().endswith((".html", ".htm")):
        raise flags.Error("explain draws its heat maps in a page: give --output=FILE.html.")
    if command == "inspect" and not options.given & {
        "input",
        "train_data",
        "dev_data",
        "test_data",
    }:
        raise flags.Error("inspect needs --input=FILE, or --train_data and --test_data.")
    if command == "evaluate" and not options.test_data:
        raise flags.Error("evaluate needs --test_data=FILE.")
    if command == "train" and "model" in options.given:
        raise flags.Error(
            "train takes no --model. It starts from --init_from, and fills --run_dir."
        )
    if command == "train" and not (options.train_data or getattr(options, "download_url", None)):
        raise flags.Error("train needs --train_data=FILE. See --help.")
    for name in ("train_weights", "teacher_data"):
        if len(getattr(options, name, [])) not in (0, len(options.train_data)):
            raise flags.Error(f"--{name} needs one entry for each file of --train_data.")
    if not all(re.fullmatch(r"\d*\.?\d+", w) and float(w) for w in options.train_weights):
        raise flags.Error("--train_weights takes numbers above zero.")
    return options


def _resolved(value: object) -> object:
    """Expands `builtin:`, and the `~/` that a shell leaves alone after an equals sign."""
    if isinstance(value, list):
        return [_resolved(item) for item in value]
    if isinstance(value, str) and value.startswith(BUILTIN):
        return str(APPS / value.removeprefix(BUILTIN))
    return os.path.expanduser(value) if isinstance(value, str) else value


@contextlib.contextmanager
def _quiet_start() -> Iterator[None]:
    """Hides what TensorFlow writes straight to file descriptor 2 while it is imported."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # TensorFlow leaves oneDNN off on some CPUs where it does speed these models up.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    # Otherwise TensorFlow reserves nearly all the memory of every GPU.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    stderr = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


class _StderrHandler(logging.Handler):
    """Looks `sys.stderr` up each time, since the progress bar swaps it while it is drawn."""

    def emit(self, record: logging.LogRecord) -> None:
        from nli_layers.terminal import printable

        print(printable(record.getMessage()), file=sys.stderr)


def _log_to_stderr() -> None:
    for name in ("nli_layers", "nli_apps"):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [_StderrHandler()], False
        logger.setLevel(logging.INFO)
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).setLevel(logging.ERROR)


def _fail(message: str, status: int = 1) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(status)
