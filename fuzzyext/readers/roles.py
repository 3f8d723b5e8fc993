"""Decide which columns of a table are ids, times, labels and data, or say what would decide it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from fuzzyext.readers import headings
from fuzzyext.readers.cells import Kind
from fuzzyext.readers.options import Options
from fuzzyext.readers.samples import listed
from fuzzyext.readers.table import Table

_NUMERIC = (Kind.NUMBER, Kind.EMPTY)  # a column that is empty at first may be filled further down


class Roles:
    """The roles that the options give, and the columns that are still `free` to take one."""

    def __init__(self, table: Table, options: Options, like: dict[str, Any] | None) -> None:
        self.table = table
        inherited = options.inherit(like)

        def resolve(option: str) -> list[str]:
            given = getattr(inherited, option)
            names = given if isinstance(given, list) else [] if given is None else [given]
            # A later file need not have the label, or the columns that were left out.
            required = option in options.given() or option == "columns"
            return [self._existing(name) for name in names if required or table.find(name)]

        self.id = next(iter(resolve("id")), None)
        self.label = next(iter(resolve("label")), None)
        self.time = resolve("time")
        self.columns = resolve("columns")
        self.keep = resolve("keep")
        taken = [name for name in (self.id, self.label, *self.time) if name]
        for name in set(taken) & {*self.columns, *self.keep}:
            raise ValueError(f"column `{name}` cannot be data and also an id, a time or a label")
        spoken_for = {*taken, *self.columns, *self.keep, *resolve("ignore")}
        self.free = [name for name in table.names if name not in spoken_for]
        self.hints = {name: headings.role_of(name) for name in self.free}

    def use_columns(self, names: Sequence[str]) -> None:
        """Take exactly these columns as the data."""
        self.columns = [self._existing(name) for name in names]

    def _existing(self, name: str) -> str:
        found = self.table.find(name)
        if found is None:
            known = listed(self.table.names, 12)
            raise ValueError(f"there is no column `{name}`; the columns are {known}")
        return found

    def hinted(self, role: str) -> list[str]:
        return [name for name in self.free if self.hints[name] == role]

    def of_kind(self, *kinds: Kind) -> list[str]:
        return [name for name in self.free if self.table.kinds[name] in kinds]

    def take(self, name: str) -> str:
        self.free.remove(name)
        return name

    def numeric(self) -> list[str]:
        """The columns that may still turn out to be data, in the file's order."""
        possible = {*self.keep, *self.of_kind(*_NUMERIC)}
        return self.columns or [name for name in self.table.names if name in possible]

    def id_candidates(self) -> list[list[str]]:
        """Columns that may name the samples, the most likely kind first."""

        def can_be_id(name: str) -> bool:
            kind = self.table.kinds[name]
            return kind == Kind.TEXT or (kind == Kind.NUMBER and self._is_whole(name))

        named = [name for name in self.hinted("id") if can_be_id(name)]
        is_index = [name for name in named if self.counts_up(name)]
        text = [name for name in self.of_kind(Kind.TEXT) if "label" not in (self.hints[name] or "")]
        return [
            [name for name in named if name not in is_index or name.casefold().endswith("id")],
            [name for name in self.hinted("maybe id") if can_be_id(name)],
            text,
            is_index,
        ]

    def find_row_id(self) -> None:
        """Where each row is a sample: take the likeliest column that tells the rows apart."""
        groups = [*self.id_candidates(), self.of_kind(Kind.DATE, Kind.CLOCK)]
        for name in (name for group in groups for name in group):
            cells = self.table.head[name]
            if self.id is None and len(set(cells)) == len(cells):
                self.id = self.take(name)
        for name in groups[0] + groups[1]:  # an id by its name, with a few repeats or blanks
            cells = self.table.head[name]
            if self.id is None and 2 * len(set(cells)) > len(cells):
                self.id = self.take(name)

    def data(self, layout: str) -> list[str]:
        """The data columns. Stops at one that may as well be an id, a time or a label.

        `layout` is that of the series, or "vectors".
        """
        numeric = self.numeric()
        sure = {"id", "time", "label"} | ({"total"} if layout in ("rows", "columns") else set())
        if layout == "long" and len(numeric) == 1:
            sure.remove("label")  # forecasters call their one value column the target
        data = self.columns or [name for name in numeric if self.hints.get(name) not in sure]
        shape = headings.common_shape(data) if self.table.has_header else None
        filled = [name for name in data if name not in self.hints or self._has_cells(name)]
        for name in filled if len(filled) > 1 and not self.columns else []:
            if name in self.hints and (shape is None or headings.shape_of(name) != shape):
                doubt = self._doubt(name, filled)
                if layout == "rows" and headings.names_steps(shape):
                    doubt = doubt or "is not named like the other steps"
                if doubt:
                    raise doubtful(
                        name, doubt, "--id, " + "--time, " * (layout != "vectors") + "--label"
                    )
        used = set(data)
        unused = [name for name in self.free if name not in used and self._has_cells(name)]
        if unused and not self.columns:
            self.table.notes.append(f"Not used as data: {listed(unused)}.")
        if not data:
            hint = f"; pass --keep if {listed(numeric)} is data" if numeric else ""
            raise ValueError(f"none of {listed(self.table.names)} is left as numeric data{hint}")
        return data

    def counts_up(self, name: str) -> bool:
        gaps = np.diff(self.table.head_numbers(name))
        return len(gaps) >= 4 and gaps[0] > 0 and np.allclose(gaps, gaps[0], rtol=1e-3)

    def looks_like_label(self, name: str) -> bool:
        """Whether a column holds a few whole numbers, unlike the columns beside it."""
        values = self.table.head_numbers(name)
        n_classes = len(set(values))
        if not self._is_whole(name) or not values.any() or n_classes > min(len(values) / 2, 60):
            return False
        others = self._beside(name)
        if not any(map(self._is_whole, others)):
            return True
        if self.table.has_header:
            return False
        # Among whole numbers with no names, classes stand out by being few, or evenly used.
        tallies = [Counter(self.table.head[other]) for other in others]
        commonest = np.median([max(tally.values()) for tally in tallies])
        is_even = max(Counter(values).values()) <= min(2 * len(values) / n_classes, commonest / 3)
        return bool(is_even or np.median([len(tally) for tally in tallies]) > 4 * n_classes)

    def _beside(self, name: str) -> list[str]:
        numeric = self.numeric()
        return [other for other in numeric[:: len(numeric) // 40 + 1] if other != name]

    def _doubt(self, name: str, data: Sequence[str]) -> str | None:
        hint = self.hints[name]
        if hint in ("maybe id", "maybe label") and self._is_whole(name):
            return f"may be {'an id' if hint == 'maybe id' else 'a label'}, by its name"
        if hint == "maybe time":
            return "may be a time, by its name"
        is_edge = name in (data[0], data[-1])
        if (is_edge or self.table.has_header) and self.counts_up(name):
            return "counts up like an id or a time"
        if self.time or not (is_edge or self.table.has_header) or not self._is_whole(name):
            return None
        if self.looks_like_label(name):
            return "holds a few whole numbers, like a label"
        values = self.table.head_numbers(name)
        if is_edge and self.id is None and len(set(values)) == len(values) >= 10:
            is_sorted = (np.diff(values) > 0).all()
            stands_out = not any(map(self._is_whole, self._beside(name)))
            if is_sorted or (stands_out and name == data[0]):
                return "holds distinct whole numbers, like an id"
        return None

    def _is_whole(self, name: str) -> bool:
        values = self.table.head_numbers(name)
        return len(values) > 0 and bool((values == np.round(values)).all())

    def _has_cells(self, name: str) -> bool:
        return self.table.kinds[name] != Kind.EMPTY


def doubtful(name: str, doubt: str, options_that_settle: str) -> ValueError:
    return ValueError(
        f"column `{name}` {doubt}; name it with {options_that_settle} or --ignore, "
        "or with --keep if it is data"
    )
