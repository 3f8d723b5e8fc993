"""What the user asks of a reader, and the plan that answers every question left open."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from fuzzyext.categories import Categories

CHOICES = {
    "layout": ("rows", "columns", "long"),
    "start": ("shared", "own", "daily"),
    "repeats": ("mean", "sum", "first", "last"),
    "order": ("file", "time"),
    "date_order": ("dmy", "mdy", "ymd"),
    "decimal": (".", ","),
    "quotes": (True, False),
    "channel_axis": ("first", "last"),
}
COLUMN_OPTIONS = ("id", "time", "label", "columns", "ignore", "keep")
CLOCK_OPTIONS = ("step", "start", "repeats", "order", "date_order", "time_format")
# These hold for a later file as they are. Other settings only settle what that file leaves open.
_INHERITED = ("encoding", "na_values", "fill_missing", "medians", "window", *CLOCK_OPTIONS[:-1])
_POSITION = ("origin", "span", "utc_offset", "binned")
_VERSION = 2


@dataclass(frozen=True)
class Options:
    """Keyword arguments of `read_series` and `read_vectors`. None leaves a matter to the reader.

    A column is given by its heading, in any letter case, or by its position from 1. Error
    messages spell an option as the command line does: ``--na-values`` is ``na_values=``.
    docs/files.md describes each.

    Examples
    --------
    >>> from fuzzyext.readers import Options
    >>> Options(ignore="comment").ignore
    ['comment']
    """

    sheet: str | None = None
    array: str | None = None  # of an .npz file
    encoding: str | None = None
    separator: str | None = None
    quotes: bool | None = None  # whether " encloses a cell
    decimal: str | None = None
    header: Sequence[int] | None = None  # rows from 1, the series' names last; 0 for none
    na_values: Sequence[str] | None = None
    layout: str | None = None
    id: Sequence[str] | None = None  # several columns may name a sample together
    time: Sequence[str] | None = None  # or its parts, the largest first
    label: str | None = None
    columns: Sequence[str] | None = None  # the only data
    ignore: Sequence[str] | None = None
    keep: Sequence[str] | None = None  # data, whatever they look like
    time_format: Sequence[str] | None = None  # one for each time column
    date_order: str | None = None
    order: str | None = None
    step: str | float | None = None
    start: str | None = None
    repeats: str | None = None
    window: str | int | None = None
    channel_axis: str | None = None  # of an array
    fill_missing: bool | None = None

    def __post_init__(self) -> None:
        for name in {*COLUMN_OPTIONS, "header", "na_values", "time_format"} - {"label"}:
            if (given := getattr(self, name)) is not None:
                items = (
                    [given] if isinstance(given, str) or not hasattr(given, "__iter__") else given
                )
                object.__setattr__(self, name, list(map(int if name == "header" else str, items)))
        for name, allowed in CHOICES.items():
            if getattr(self, name) not in (None, *allowed):
                raise ValueError(f"{name} must be one of {allowed}, not {getattr(self, name)!r}")

    def given(self) -> dict[str, Any]:
        """The options that have a value, as keyword arguments for a reader."""
        return {n: x for n, x in vars(self).items() if n in OPTION_NAMES and x is not None}

    def refuse(self, names: Iterable[str], subject: str) -> None:
        """Stop at an option that would do nothing."""
        for name in names:
            if getattr(self, name):
                raise ValueError(f"--{name.replace('_', '-')} does not apply to {subject}")


@dataclass(frozen=True)
class Plan(Options):
    """The options as they were decided, and what else it takes to read a later file alike.

    It holds no path, and no id or value of a single sample.
    """

    data: Sequence[str] | None = None  # the columns that hold features, channels or steps
    n_channels: int | None = None
    medians: Sequence[float] | None = None  # that fill each feature's gaps
    categories: Categories | None = None  # of the text columns among the features
    origin: float | None = None  # the time of the first step, or at which windows begin
    span: float | None = None  # how long the series run from there
    utc_offset: float | None = None  # of the local clock at the origin, in seconds
    binned: bool | None = None  # readings are gathered into steps, rather than lying on them

    def settings(self) -> dict[str, Any]:
        """The plan as plain data, for ``like=`` and the model file."""
        if self.layout == "columns":  # whose headings are the ids of samples
            self = replace(self, data=None, columns=None, keep=None)
        known = vars(self) if self.layout else vars(replace(self, columns=self.data, data=None))
        return {name: x for name, x in known.items() if x is not None} | {"version": _VERSION}

    @classmethod
    def from_settings(cls, settings: dict[str, Any] | None) -> "Plan":
        known = dict(settings or {})
        if known.pop("version", 1) == 1:  # of fuzzyext 0.1.0, which kept no origin
            known["data"] = known.pop("channels", None)
            known["start"] = "daily" if known.get("start") == "own" else known.get("start")
            if "step" in known:  # and which sorted all times, and took 202450 for a number
                known["order"] = "time"
                known["time_format"] = None if isinstance(known["step"], str) else ["number"]
        return cls(**{field.name: known.get(field.name) for field in fields(cls)})

    def with_options(self, options: Options) -> "Plan":
        """Begin the plan for a later file. An option that is given outranks this plan."""
        inherited = Plan(**{name: getattr(self, name) for name in _INHERITED})
        plan = replace(inherited, **options.given())
        if (plan.step, plan.start, plan.window) != (self.step, self.start, self.window):
            return plan
        return replace(plan, **{name: getattr(self, name) for name in _POSITION})


OPTION_NAMES = tuple(option.name for option in fields(Options))
