"""Read aeon's .ts format."""

import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fuzzyext.extras import require
from fuzzyext.readers.cells import number, without_sentinels
from fuzzyext.readers.grid import Readings
from fuzzyext.readers.options import Options
from fuzzyext.readers.recordings import series_in_channels
from fuzzyext.readers.samples import Samples
from fuzzyext.readers.table import Text
from fuzzyext.readers.times import TimeColumn

_READING = r"\(([^()]*),([^(),]*)\)"


def read_ts(path: Path, options: Options) -> Samples:
    lines = [line.strip() for line in path.read_text(encoding=options.encoding).splitlines()]
    lines = [line for line in lines if line and not line.startswith(("#", "%"))]
    n_tags = next((i for i, line in enumerate(lines) if not line.startswith("@")), len(lines))
    tags = {words[0]: words[1:2] for words in (line.lower().split() for line in lines[:n_tags])}
    cases = lines[n_tags:]
    if "@data" not in tags or not cases:
        raise ValueError("not a .ts file with series below a @data line")

    labels = None
    if ["true"] in (tags.get("@classlabel"), tags.get("@targetlabel")):
        parts = [case.rpartition(":") for case in cases]
        cases, labels = [part[0] for part in parts], [part[2].strip() for part in parts]
        for i, (case, label) in enumerate(zip(cases, labels, strict=True), 1):
            if not case or "," in label or ")" in label:
                raise ValueError(f"the header promises labels, but series {i} has none")
        if tags.get("@classlabel") != ["true"]:
            labels = None  # a regression target is no class
    if tags.get("@timestamps") == ["true"]:
        return _read_timed(cases, labels, options)
    data: Any = [without_sentinels(series, options.na_values) for series in _read_untimed(cases)]
    if len({series.shape for series in data}) == 1:
        data = np.stack(data)
    known = None if labels is None else np.array(labels, dtype=object)
    return Samples(data, range(1, len(cases) + 1), labels=known)


def _read_untimed(cases: list[str]) -> list[np.ndarray] | np.ndarray:
    # aeon takes the last channel for a label unless told otherwise, and stops at a blank line.
    # So it is given the bare series under a header that promises nothing.
    datasets = require("aeon.datasets")
    header = ["@univariate false", "@equalLength false", "@classLabel false", "@data"]
    with tempfile.TemporaryDirectory() as folder:
        bare = Path(folder, "series.ts")
        bare.write_text("\n".join(header + cases), encoding="utf-8")
        try:
            return datasets.load_from_ts_file(str(bare))[0]
        except OSError as error:
            raise ValueError(re.sub(r"Error loading <.*?>\. ", "", str(error))) from error


def _read_timed(cases: list[str], labels: list[str] | None, options: Options) -> Samples:
    # aeon drops the times, and with them signs and whole numbers, so these pairs are read here.
    found: list[Any] = []
    for i, case in enumerate(cases):
        if re.sub(rf"{_READING}|[\s,:]", "", case):
            raise ValueError(f"series {i + 1} is not a list of (time,value) pairs")
        for channel, text in enumerate(re.split(r":(?![^()]*\))", case)):
            found += [(i, channel, *pair) for pair in re.findall(_READING, text)]
    frame = pd.DataFrame(found, columns=["series", "channel", "time", "value"])
    if frame["series"].nunique() < len(cases):
        raise ValueError("a series has no (time,value) pairs")

    values = np.full((len(frame), frame["channel"].max() + 1), np.nan)
    for row, (series, channel, _, text) in enumerate(found):
        if text.strip().lower() not in ("?", "nan"):
            value = number(text, ".")
            if value is None:
                raise ValueError(f"series {series + 1}: {text!r} is not a number")
            values[row, channel] = value
    values = without_sentinels(values, options.na_values)

    codes = frame["series"].to_numpy()
    times = Text(*pd.factorize(frame["time"].str.split().str.join(" ")))
    column = TimeColumn("time", times.distinct[:100], options.date_order, wall_clock=False)
    column.add(times, codes + 1)
    way, seconds = column.finish()
    readings = Readings([str(i + 1) for i in range(len(cases))], way, [codes], seconds, [values])
    if labels:
        readings.labels = [Text(codes, pd.Index(labels))]
    channels = [str(channel + 1) for channel in range(values.shape[1])]
    return series_in_channels(readings, channels, options)
