"""Settings as absl flags: from a command line or a flagfile, and in messages."""

import inspect
import os
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from absl import flags

from nli_apps.settings.schema import (
    APPS,
    BUILTIN,
    Setting,
    SettingError,
    Source,
    names_in,
    resolved,
    settings_in,
    suggestion,
)
from nli_apps.settings.shared import AppSettings

SettingsT = TypeVar("SettingsT", bound=AppSettings)


def parse(
    kind: type[AppSettings], arguments: Sequence[str]
) -> tuple[dict[str, Any], str, list[str]]:
    """The settings that `arguments` give, the command, and its texts."""
    values = _define_flags(kind, names_in(kind))
    located = [each.replace(f"--flagfile={BUILTIN}", f"--flagfile={APPS}/") for each in arguments]
    try:
        rest = values(["", *located])[1:]
    except flags.UnrecognizedFlagError as error:
        hint = suggestion(error.flagname, values) or "--help lists the flags."
        raise SettingError(f"Unknown flag --{error.flagname}. {hint}") from None
    except (flags.Error, UnicodeDecodeError) as error:
        raise SettingError(str(error)) from None
    command, *texts = rest or ["train"]
    if command not in kind.commands:
        raise SettingError(
            f"Unknown command {command!r}. The commands: {', '.join(kind.commands)}."
        )
    if values["help"].value:
        own = _define_flags(kind, kind.commands[command])
        heading = f"The flags of {command}. For another command's, run COMMAND --help."
        print(kind.usage, heading, *map(own.module_help, own.flags_by_module_dict()), sep="\n")
        sys.exit(0)
    given = (name for name, _, _ in settings_in(kind) if values[name].present)
    return {name: values[name].value for name in given}, command, texts


def training_settings(
    kind: type[SettingsT], flagfile: str | os.PathLike[str] | None, keywords: Mapping[str, Any]
) -> SettingsT:
    """The defaults, overridden by the flagfile and then by the keywords, and checked."""
    given, *_ = parse(kind, [f"--flagfile={resolved(flagfile)}"] if flagfile else [])
    given |= {key: x for key, x in keywords.items() if x is not None or key != "train_data"}
    settings = kind.of(given)
    settings.check("train")
    return settings


def spelled_as_flags(message: str, kind: type[AppSettings]) -> str:
    """A message names a setting in backticks, with a value or without."""
    types = {name: own for name, own, _ in settings_in(kind)}

    def flag(match: re.Match[str]) -> str:
        name, value = match[1], match[2] or ""
        if name not in types:
            return match[0]
        return f"--no{name}" if types[name] is bool and value == "=False" else f"--{name}{value}"

    return re.sub(r"`(\w+)(=[^`]*)?`", flag, message)


def _define_flags(kind: type[AppSettings], names: set[str]) -> flags.FlagValues:
    values = flags.FlagValues()
    flags.DEFINE_bool("help", False, "Show this text.", values, "Files")
    known = {name: (own_type, details) for name, own_type, details in settings_in(kind)}
    for section in kind.__mro__:
        for name in names.intersection(inspect.get_annotations(section)):
            own_type, details = known[name]
            flag = _flag(name, own_type, details, details.default_for(kind.app))
            flags.DEFINE_flag(flag, values, section.__doc__)
    return values


def _flag(name: str, kind: Any, details: Setting, default: Any) -> flags.Flag:
    if kind is bool:
        return flags.BooleanFlag(name, default, details.help)
    if kind is str and details.choices:
        return flags.EnumFlag(name, default, details.help, details.choices)
    if kind in (list[str], list[Source], list[Source | None]):
        return flags.Flag(
            flags.ListParser(), flags.CsvListSerializer(","), name, default, details.help
        )
    parser: Any = {int: flags.IntegerParser, float: flags.FloatParser}.get(
        kind, flags.ArgumentParser
    )
    return flags.Flag(parser(), flags.ArgumentSerializer(), name, default, details.help)
