"""What a setting is, and how the values that a user gives are checked."""

import dataclasses
import difflib
import numbers
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

APPS = Path(__file__).parents[1]
# A path that starts with this is one of the files that ship with the apps.
BUILTIN = "builtin:"
LARGEST = 2**31 - 1

# A file's path, or rows in memory.
Source = str | os.PathLike[str] | Iterable[Any]


@runtime_checkable
class _Array(Protocol):
    """Such as a DataFrame."""

    ndim: int


class SettingError(ValueError):
    """A setting is unknown, has a wrong value, or does not go with another."""


@dataclasses.dataclass(frozen=True)
class Setting:
    """What there is to say of a setting, beside its name and type.

    Attributes:
        default: Or a dictionary with one for each app.
        least, most: A number's limits.
        choices: The possible values of a string, or of a list's items.
        identity: Whether a run must be resumed with the same value. Not so if it changes nothing
            that is learned, or if its effect shows in the digest of the rows.
    """

    default: Any
    help: str
    least: float = 0
    most: float = LARGEST
    choices: Sequence[str] = ()
    identity: bool = True

    def default_for(self, app: str) -> Any:
        return self.default[app] if isinstance(self.default, dict) else self.default


def setting(default: Any, help: str, **details: Any) -> Any:
    return dataclasses.field(metadata={Setting: Setting(default, help, **details)})


def path(default: Any, help: str) -> Any:
    """Where something is has no part in a run's identity."""
    return setting(default, help, identity=False)


def settings_in(section: Any) -> Iterator[tuple[str, Any, Setting]]:
    """The name, type and details of each."""
    for field in dataclasses.fields(section):
        if Setting in field.metadata:
            yield field.name, field.type, field.metadata[Setting]


def names_in(*sections: Any) -> set[str]:
    return {name for section in sections for name, _, _ in settings_in(section)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """An app's settings. Its class inherits from sections, whose docstrings head `--help`."""

    app: ClassVar[str]
    # The names that the user gave a value.
    given: frozenset[str]

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """The defaults, with the `given` values in their place."""
        known = {name: (kind, details) for name, kind, details in settings_in(cls)}
        for name in given.keys() - known.keys():
            raise SettingError(f"Unknown setting {name}. {suggestion(name, known)}".strip())
        values = {
            name: _checked(name, kind, details, given.get(name, details.default_for(cls.app)))
            for name, (kind, details) in known.items()
        }
        return cls(given=frozenset(given), **values)

    def values_in(self, *sections: type) -> dict[str, Any]:
        return {name: getattr(self, name) for x in sections for name, _, _ in settings_in(x)}

    @property
    def identity(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name, _, own in settings_in(self) if own.identity}


def suggestion(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(known), n=1)
    return f"Did you mean `{close[0]}`?" if close else ""


def resolved(path: str | os.PathLike[str]) -> str:
    """Expands `builtin:`, and the `~/` that a shell leaves alone after an equals sign."""
    path = os.fspath(path)
    if path.startswith(BUILTIN):
        return str(APPS / path.removeprefix(BUILTIN))
    return os.path.expanduser(path)


def _checked(name: str, kind: Any, details: Setting, value: Any) -> Any:
    try:
        return _converted(kind, details, value)
    except ValueError as error:
        raise SettingError(f"`{name}={str(value)[:60]}`: expected {error}.") from None


def _converted(kind: Any, details: Setting, value: Any) -> Any:
    """`value` in its one stored form. Raises `ValueError` with what was expected."""
    if kind is bool:
        if not isinstance(value, bool):
            raise ValueError("True or False")
        return value
    if kind in (int, float):
        is_number = isinstance(value, numbers.Integral if kind is int else numbers.Real)
        if not is_number or isinstance(value, bool) or not details.least <= value <= details.most:
            most = f" to {details.most}" if details.most < LARGEST else ""
            raise ValueError(
                f"{'an integer' if kind is int else 'a number'} from {details.least}{most}"
            )
        return kind(value)
    if kind == list[str]:
        items = value.split(",") if isinstance(value, str) else value
        if not isinstance(items, Iterable):
            raise ValueError("a list")
        return [_converted(str, details, item) for item in items]
    if kind in (list[Source], list[Source | None]):
        value = [] if value is None else _source(value)
        is_several = isinstance(value, list | tuple) and all(map(_is_source, value))
        sources = list(map(_source, value)) if is_several else [value]
        if kind == list[Source] and any(source is None for source in sources):
            raise ValueError("no empty path")
        return sources
    if kind == Source | None:
        return _source(value)
    if value is None and kind == str | None:
        return None
    if not isinstance(value, str | os.PathLike | numbers.Real):
        raise ValueError("a string")
    text = resolved(value) if isinstance(value, str | os.PathLike) else str(value)
    if details.choices and text not in details.choices:
        raise ValueError(f"one of {', '.join(details.choices)}")
    return text


def _source(value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        return resolved(value) or None
    if value is not None and not isinstance(value, Iterable):
        raise ValueError("a path, or rows")
    return list(value) if isinstance(value, Iterator) else value


def _is_source(item: Any) -> bool:
    """Whether a list's item is a whole source, and not a row."""
    if isinstance(item, list | tuple):
        return bool(item) and all(isinstance(row, list | tuple | Mapping) for row in item)
    is_table = isinstance(item, _Array) and item.ndim == 2
    return item is None or is_table or isinstance(item, str | os.PathLike)
