"""Which of a file's columns means what."""

import dataclasses
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Self


def canonical(name: str) -> str:
    """`Gold Label`, `gold_label` and `goldLabel` are one name."""
    return re.sub(r"[\s_\-\ufeff]", "", unicodedata.normalize("NFKC", name)).casefold()


@dataclasses.dataclass(frozen=True)
class Columns:
    """The fields that a task reads, each with its usual column names, the preferred one first."""

    names: Mapping[str, Sequence[str]]
    required: tuple[str, ...]
    # The fields that may hold a list, which is then read as its text.
    lists: tuple[str, ...] = ()

    def renamed(self, chosen: Mapping[str, str | None]) -> Self:
        """These columns, but with a user's own name for some fields, which must then exist."""
        own = {field: [name] for field, name in chosen.items() if name}
        taken = {canonical(name) for [name] in own.values()}
        usual = {
            field: [name for name in names if canonical(name) not in taken]
            for field, names in self.names.items()
        }
        named = (field for field in own if field not in self.required)
        return type(self)(usual | own, (*self.required, *named))

    def requiring(self, field: str) -> Self:
        return dataclasses.replace(self, required=(*self.required, field))

    def without(self, field: str) -> Self:
        names = {other: names for other, names in self.names.items() if other != field}
        return type(self)(names, tuple(other for other in self.required if other != field))

    def locate(self, header: Iterable[str]) -> dict[str, int]:
        """The position in `header` of each field that is there."""
        present = [canonical(name) for name in header]
        found = {}
        for field, names in self.names.items():
            if matches := [name for name in map(canonical, names) if name in present]:
                found[field] = present.index(matches[0])
        return found

    def complaint(self, header: Sequence[str]) -> str | None:
        """Why rows with these column names cannot be read, if they cannot."""
        found = self.locate(header)
        present = [canonical(name) for name in header]
        if not found and not self.required:
            return f"none of the columns {', '.join(self.names)}"
        for field in self.required:
            if field not in found:
                shown = ", ".join(name[:40] for name in header[:20])
                return (
                    f"no {field} column ({' or '.join(self.names[field])}) among: {shown}. "
                    f"Name it with --{field}_column"
                )
        for position in found.values():
            if present.count(present[position]) > 1:
                return f'two columns are called "{header[position]}"'
        return None
