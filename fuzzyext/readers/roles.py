"""Decide which columns of a table are ids, times, labels and data, or say what would decide it."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from fuzzyext.readers import headings
from fuzzyext.readers.cells import Kind, is_even
from fuzzyext.readers.plan import COLUMN_OPTIONS, Plan
from fuzzyext.readers.samples import Samples, listed
from fuzzyext.readers.table import Table


class Roles:
    """The roles that options and an earlier plan give, and the columns still `free` to take one."""

    def __init__(self, table: Table) -> None:
        self.table = table
        found = {option: self.existing(getattr(table.plan, option)) for option in COLUMN_OPTIONS}
        given = set(sum(found.values(), []))
        for option in (o for o in COLUMN_OPTIONS if getattr(table.plan, o) is None):
            # A later file need not have the label, or the columns that were left out.
            stored = self.existing(getattr(table.earlier, option), required=option == "columns")
            found[option] = [name for name in stored if name not in given]
        self.id, self.time, self.label, self.columns, self.ignore, self.keep = found.values()
        for name in {*self.id, *self.time, *self.label} & {*self.columns, *self.keep}:
            raise ValueError(f"column `{name}` cannot be data and also an id, a time or a label")
        self.free = table.names
        self.take(sum(found.values(), []))
        self.hints = {name: self._hint(name) for name in self.free}

    def existing(self, names: Any, required: bool = True) -> list[str]:
        found = {
            n: self.table.find(n) for n in ([names] if isinstance(names, str) else names or ())
        }
        for name in (name for name in found if required and found[name] is None):
            known = listed(self.table.names, 12)
            raise ValueError(f"there is no column `{name}`; the columns are {known}")
        return list(filter(None, found.values()))

    def hinted(self, *roles: str) -> list[str]:
        return [name for name in self.free if self.hints[name] in roles]

    def of_kind(self, *kinds: Kind) -> list[str]:
        return [name for name in self.free if self.table.kinds[name] in kinds]

    def take(self, names: list[str]) -> list[str]:
        taken = set(names)
        self.free = [name for name in self.free if name not in taken]
        return names

    def numeric(self) -> list[str]:
        """The columns that may still turn out to be data. One that starts empty may fill up."""
        possible = {*self.keep, *(self.of_kind(Kind.LIST) or self.of_kind(Kind.NUMBER, Kind.EMPTY))}
        return self.columns or [name for name in self.table.names if name in possible]

    def shape(self) -> str:
        titles = [self.table.headings[name][1] for name in self.numeric()]
        return headings.common_shape(titles) if self.table.has_header else ""

    def id_candidates(self) -> list[list[str]]:
        """Columns that may name the samples, the most likely kind first, and row numbers last."""
        texts = [name for name in self.of_kind(Kind.TEXT) if "label" not in self.hints[name]]
        named, maybe = (
            [n for n in self.hinted(role) if n in texts or self.is_whole(n)]
            for role in ("id", "maybe id")
        )
        numbers = [
            n for n in named if n not in texts and re.match("(?i)unnamed|_*index|idx|row|#", n)
        ]
        return [[name for name in named if name not in numbers], maybe, texts, numbers]

    def find_row_id(self, others: Sequence[str] = ()) -> None:
        """Where each row is a sample: take the likeliest columns that tell the rows apart."""
        (named, maybe, texts, numbers), distinct = self.id_candidates(), self.table.n_distinct
        names, dates = named + maybe + texts, self.of_kind(Kind.DATE, Kind.CLOCK) + list(others)
        first = takewhile(lambda name: name in names + dates + numbers, self.free)
        leading = [name for name in first if name not in numbers and distinct(name) > 1]
        choices = [[name] for name in names] + [
            [name, date] for name in named + maybe for date in dates
        ]
        choices += [leading[:2], leading[:3]] + [[name] for name in dates + numbers]
        choices.sort(key=lambda names: len(names) == 1 and "" in self.table.head[names[0]])
        choices = [c for c in choices if c and distinct(*c, *self.time) == self.table.n_rows]
        # An id by its name or place may have a few repeats or blanks.
        likely = named + maybe + [name for name in texts if name == self.table.names[0]]
        choices += [[name] for name in likely if 2 * distinct(name) > self.table.n_rows]
        self.id = self.id or self.take(next(iter(choices), []))

    def plan(self, layout: str | None) -> Plan:
        """Take the rest as data. Stops at a column that may as well be an id, a time or a label."""
        table, numeric, shape = self.table, self.numeric(), self.shape()
        never = {"id", "time", "label"} | ({"total"} if layout in ("rows", "columns") else set())
        never -= {"label"} if layout == "long" and len(numeric) == 1 else set()  # as in "target"
        data = {name for name in numeric if self.hints.get(name) not in never}
        if layout == "rows":  # to drop a step that holds text would shift those that follow
            data |= {name for name in self.of_kind(Kind.TEXT) if headings.shape_of(name) == shape}
        columns = self.columns or [name for name in table.names if name in data]
        if not columns:
            hint = f"; pass --keep if {listed(numeric)} is data" if numeric else ""
            raise ValueError(f"none of {listed(table.names)} is left as numeric data{hint}")
        filled = [n for n in columns if n not in self.hints or table.kinds[n] != Kind.EMPTY]
        is_settled = self.columns or len(filled) < 2 or layout == table.earlier.layout == "columns"
        for name in () if is_settled else filled:
            if name in self.hints and headings.shape_of(table.headings[name][1]) != shape:
                self._check(name, filled, layout == "rows" and headings.names_steps(shape))
        self.take(columns + self.of_kind(Kind.EMPTY))
        found: dict[str, Any] = {option: getattr(self, option) or None for option in COLUMN_OPTIONS}
        found |= {"label": "".join(self.label) or None, "ignore": self.ignore + self.free or None}
        return replace(table.plan, **found, layout=layout, data=columns)

    def account(self, samples: Samples) -> None:
        """List the rows and columns that were left out."""
        samples.skipped[:0], unused = self.table.skipped, [] if self.columns else self.free
        samples.notes += [f"Not used as data: {listed(unused)}."] * bool(unused)
        for name in (
            n for n in unused if self.table.kinds[n] == Kind.NUMBER and "unnamed" not in n
        ):
            reason = f"its heading says {self.hints[name]}" if self.hints[name] else "beside a list"
            samples.skipped_columns.append((f"column `{name}`", f"{reason} (see --columns)"))

    def counts_up(self, name: str) -> bool:
        return is_even(self.table.numbers(name), 5)

    def is_whole(self, name: str) -> bool:
        return self.table.kinds[name] == Kind.NUMBER and not (self.table.numbers(name) % 1).any()

    def looks_like_label(self, name: str) -> bool:
        """Whether a column holds a few whole numbers, unlike the columns beside it."""
        n_classes = len(set(values := self.table.numbers(name)))
        if not self.is_whole(name) or not values.any() or n_classes > min(len(values) / 2, 60):
            return False
        if not any(map(self.is_whole, others := self._beside(name))) or self.table.has_header:
            return not any(map(self.is_whole, others))
        # Among whole numbers with no names, classes stand out by being few, or evenly used.
        tallies = [Counter(self.table.head[other]) for other in others]
        commonest = np.median([max(tally.values()) for tally in tallies])
        is_level = max(Counter(values).values()) <= min(2 * len(values) / n_classes, commonest / 3)
        return bool(is_level or np.median([len(tally) for tally in tallies]) > 4 * n_classes)

    def _hint(self, name: str) -> str:
        """The role that a heading gives, as far as the cells bear it out."""
        role, words = headings.role_of(name), headings.words_of(name).split()
        if role not in ("id", "time", "label") or self.table.kinds[name] != Kind.NUMBER:
            return role
        values, is_whole, is_plain = self.table.numbers(name), self.is_whole(name), len(words) == 1
        is_id, n_distinct = {"id", "unnamed", "level"} & set(words), len(set(values))
        fits = {
            "id": is_whole and (is_id or values.min() >= 1000 or (np.diff(values[:5]) >= 0).all()),
            "time": (values >= 190_000).all() or (is_plain and (np.diff(values) >= 0).all()),
            "label": is_whole and (is_plain or n_distinct <= min(len(values) / 2, 60)),
        }
        doubt = "unsure" if role == "id" else f"maybe {role}"
        return role if fits[role] else doubt if is_whole or is_plain else ""

    def _beside(self, name: str) -> list[str]:
        numeric = self.numeric()
        return [other for other in numeric[:: len(numeric) // 40 + 1] if other != name]

    def _check(self, name: str, data: list[str], is_among_steps: bool) -> None:
        if not (self.table.has_header or name in (data[0], data[-1])):
            return  # without names, only the outer columns can be told from the rest
        hint, is_whole, values = self.hints[name], self.is_whole(name), self.table.numbers(name)
        is_edge, naming = (
            name in (data[0], data[-1]),
            "--ignore" if self.id or self.time else "--id",
        )
        is_time = hint == "maybe time" and (is_whole or not self.time or is_even(values))
        if is_time or (hint in ("maybe id", "unsure") and is_whole):
            raise doubtful(name, "may be an id or a time, by its name", naming)
        if hint == "maybe label" and (is_whole or headings.role_of(name) == "label"):
            raise doubtful(name, "may be a label, by its name", "--label")
        if self.counts_up(name):
            raise doubtful(name, "counts up like an id or a time", naming)
        if not self.time and self.looks_like_label(name):
            raise doubtful(name, "holds a few whole numbers, like a label", "--label")
        if (
            is_edge
            and is_whole
            and naming == "--id"
            and len(set(values)) >= max(0.75 * len(values), 6)
        ):
            others = [self.table.numbers(n) for n in self._beside(name) if self.is_whole(n)]
            is_code = all(100 * np.median(other) < values.min() for other in others[:1])
            if (np.diff(values) >= 0).all() or (is_code and name == data[0]):
                raise doubtful(name, "holds distinct whole numbers, like an id", "--id")
        is_flag = self.time and not self.id and len(data) < 20 and set(values) == {0, 1}
        if is_flag and self.table.n_distinct(self._beside(name)[0]) > 10:
            raise doubtful(name, "holds only 0 and 1, like a label", "--label")
        if is_among_steps and not headings.names_times(headings.shape_of(name)):
            raise doubtful(name, "is not named like the other steps", "--ignore")


def doubtful(name: str, doubt: str, likeliest: str) -> ValueError:
    return ValueError(
        f"column `{name}` {doubt}; pass {likeliest} {shlex.quote(name)}. Any of --id, --label or "
        "--ignore keeps it out of the data, and --keep puts it in"
    )
