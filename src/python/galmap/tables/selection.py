"""The part of a file that `galmap.read` was asked for."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from ..errors import InputError


@dataclass
class Selection:
    group: str | None
    columns: list[str] | None
    rows: slice  # its step is positive

    @classmethod
    def validate(
        cls, group: str | None, columns: str | Iterable[str] | None, rows: slice | None
    ) -> "Selection":
        rows = slice(None) if rows is None else rows
        try:
            is_ascending = rows.indices(0)[2] > 0
        except (AttributeError, TypeError, ValueError):
            is_ascending = False
        if not is_ascending:
            raise InputError(
                f"rows is {rows!r}; specify a slice of integers with a positive step, "
                "as in rows=slice(0, 1_000_000)"
            )
        if columns is None:
            return cls(group, None, rows)
        names = [columns] if isinstance(columns, str) else list(dict.fromkeys(columns))
        if not names:
            raise InputError("columns is empty; specify at least one name, or None for all")
        return cls(group, names, rows)

    def select_names(self, available_names: Collection[str], location: str) -> list[str]:
        """Returns the requested columns. `location` is the file and group, for the message."""
        for name in self.columns or ():
            if name not in available_names:
                nearest_names = get_close_matches(str(name), available_names, 1)
                remedy = (
                    f"did you mean '{nearest_names[0]}'?"
                    if nearest_names
                    else f"its columns are {', '.join(available_names)}"
                )
                raise InputError(f"{location}: has no column '{name}'; {remedy}")
        return self.columns or list(available_names)

    def select_rows(self, row_count: int) -> range:
        return range(row_count)[self.rows]
