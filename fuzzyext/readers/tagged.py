"""Read the formats that begin with @ tags, whatever their ending: .ts, .tsf and .arff."""

import io
import re
from dataclasses import replace
from itertools import islice
from typing import Any

import pandas as pd

from fuzzyext.readers.files import open_text, suffix_of
from fuzzyext.readers.plan import Plan
from fuzzyext.readers.sources import NOT_TEXT, open_table
from fuzzyext.readers.table import Table

_READING = r"\(([^()]*),([^(),]*)\)"
_ATTRIBUTE = r"(?im)^@attribute\s+('.*?'|\".*?\"|\S+)\s+(.*)"


def open_any(source: Any, plan: Plan, earlier: Plan) -> Table:
    """These formats say what their columns are, and then read as any table does."""
    if suffix_of(source) in NOT_TEXT:
        return open_table(source, plan, earlier)
    with open_text(source, plan.encoding) as file:
        lines = (line.strip() for line in file if line.strip() and line.lstrip()[0] not in "#%")
        text = "\n".join(islice(lines, 1))
        if not re.match(r"@[a-zA-Z]+(\s|$)", text) and suffix_of(source) != ".ts":
            return open_table(source, plan, earlier)
        tags, *body = re.split(r"(?im)^@data$\n", "\n".join([text, *lines]))
    if not body:
        raise ValueError("found no series below a @data line")
    attributes = {name.strip("'\""): kind.lower() for name, kind in re.findall(_ATTRIBUTE, tags)}
    names, cases = list(attributes), body[0].split("\n")
    if "relational" in attributes.values():  # .arff with channels: '1,2\n3,4',label
        cases = [re.sub(r"['\"],", ":", case[1:]).replace("\\n", ":") for case in cases]
        frame, roles = _ts("@classlabel true", cases)
    elif not attributes:
        frame, roles = _ts(" ".join(tags.lower().split()), cases)
    elif cases[0].count(":") == len(names):  # .tsf: name:start:1,2,3
        frame = pd.DataFrame([case.split(":") for case in cases], columns=[*names, "values"])
        frame["values"], roles = "[" + frame["values"] + "]", {"id": names[:1]}
    else:
        as_text = {"dtype": str, "na_filter": False, "quotechar": "'", "skipinitialspace": True}
        frame = pd.read_csv(io.StringIO(body[0]), header=None, **as_text).set_axis(names, axis=1)
        roles = {"label": names[-1]} if attributes[names[-1]].startswith("{") else {}
    roles = {"layout": "rows"} | roles
    return open_table(frame, replace(plan, **(roles | plan.given())), earlier)


def _ts(tags: str, cases: list[str]) -> tuple[pd.DataFrame, dict[str, Any]]:
    rows = [re.split(r":(?![^()]*\))", case) if "(" in case else case.split(":") for case in cases]
    labels = [row.pop() for row in rows] if re.search("@(class|target)label true", tags) else None
    for i, row in enumerate(rows):
        if labels and (not row or re.search("[,)]", labels[i])):
            raise ValueError(f"the header promises labels, but series {i + 1} has none")
        if len(row) != len(rows[0]):
            raise ValueError(f"series 1 and {i + 1} differ in their number of dimensions")
        if "@timestamps true" in tags and re.sub(rf"{_READING}|[\s,]", "", "".join(row)):
            raise ValueError(f"series {i + 1} is not a list of (time,value) pairs")
    frame = pd.DataFrame(rows).rename(columns=lambda j: str(j + 1))
    if "@timestamps true" in tags:
        found = [
            (i + 1, " ".join(time.split()), *[""] * j, value, *[None] * (len(row) - j - 1))
            for i, row in enumerate(rows)
            for j, channel in enumerate(row)
            for time, value in re.findall(_READING, channel)
        ]
        roles: dict[str, Any] = {
            "id": "series",
            "time": "time",
            "layout": "long",
            "columns": list(frame),
        }
        frame = pd.DataFrame(found, columns=["series", "time", *frame])
        labels = labels and [labels[i - 1] for i in frame["series"]]
    else:
        frame = frame.map(lambda channel: f"[{channel}]").add_prefix("channel ")
        roles = {"keep": list(frame)}
    if labels and "@classlabel true" in tags:  # a regression target is no class
        frame["label"], roles["label"] = labels, "label"
    return frame, roles
