"""The options of the table and array readers."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

CHOICES = {
    "layout": ("rows", "columns", "long"),
    "start": ("shared", "own"),
    "repeats": ("mean", "sum", "first", "last"),
    "date_order": ("dmy", "mdy", "ymd"),
    "decimal": (".", ","),
}
_LISTS = ("time", "columns", "ignore", "keep", "na_values")
# These describe one file's packaging, which the next file need not share.
_NOT_INHERITED = ("header", "sheet", "decimal")


@dataclass(frozen=True)
class Options:
    """Keyword arguments of `read_series` and `read_vectors`; all are optional.

    A column is given by its heading, in any letter case, or by its position from 1. Error
    messages spell an option as the command line does: ``--na-values`` is ``na_values=``.

    Parameters
    ----------
    id : str
        The column that names the samples.
    time : str or list of str
        The time column, or a date column and a clock column.
    label : str
        Known classes, which are kept apart from the data.
    columns : list of str
        The only columns to use as data.
    ignore, keep : list of str
        Columns to leave out, and columns that are data whatever they look like.
    layout : {"rows", "columns", "long"}
        One series per row, one per column, or one reading per row.
    window : str or int
        Cut recordings into samples of a duration ("1D") or a number of steps.
    step : str or float
        Spacing of the time grid ("15min"). Readings within one step are averaged.
    start : {"shared", "own"}
        Whether all series begin at the earliest time, or each at its own first reading.
    repeats : {"mean", "sum", "first", "last"}
        How to combine readings with one timestamp.
    date_order : {"dmy", "mdy", "ymd"}
        How to read a date such as 01/02/2024.
    na_values : list of str or float
        Further values that mean "missing".
    fill_missing : bool
        For vectors: fill a gap with its column's median instead of leaving the row out.
    decimal : {".", ","}
        The decimal mark.
    header : int
        The row that holds the column names, from 1; 0 if there is none.
    sheet : str
        The sheet of a workbook.
    array : str
        The array of an ``.npz`` file.
    encoding : str, default="utf-8-sig"
        Of a text file.

    Examples
    --------
    >>> from fuzzyext.readers import Options
    >>> Options(ignore="comment").ignore
    ['comment']
    """

    id: str | None = None
    time: Sequence[str] = ()
    label: str | None = None
    columns: Sequence[str] = ()
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    layout: str | None = None
    window: str | int | None = None
    step: str | float | None = None
    start: str | None = None
    repeats: str | None = None
    date_order: str | None = None
    na_values: Sequence[str] = ()
    fill_missing: bool = False
    decimal: str | None = None
    header: int | None = None
    sheet: str | None = None
    array: str | None = None
    encoding: str = "utf-8-sig"

    def __post_init__(self) -> None:
        for name in _LISTS:
            given = getattr(self, name)
            items = [given] if isinstance(given, str | int | float) else given or ()
            object.__setattr__(self, name, [str(item) for item in items])
        for name, allowed in CHOICES.items():
            if getattr(self, name) not in (None, *allowed):
                raise ValueError(f"{name} must be one of {allowed}, not {getattr(self, name)!r}")

    def inherit(self, like: dict[str, Any] | None) -> "Options":
        """Fill what was not given from the settings of an earlier read."""
        earlier = {key: value for key, value in (like or {}).items() if key in OPTION_NAMES}
        return Options(**(earlier | self.given()))

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        defaults = vars(Options())
        return {name: value for name, value in vars(self).items() if value != defaults[name]}

    def settings(self, **resolved: Any) -> dict[str, Any]:
        """What a later read should inherit: the options given, and those worked out."""
        given = replace(self, **resolved).given()
        return {name: value for name, value in given.items() if name not in _NOT_INHERITED}


OPTION_NAMES = frozenset(option.name for option in fields(Options))
