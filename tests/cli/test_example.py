"""The manual's worked example does what it says."""

import re
from pathlib import Path

import pandas as pd


def test_the_example(fuzzyext, pytestconfig, no_pictures):
    page = (pytestconfig.rootpath / "docs/example.md").read_text("utf-8")
    printed = ""
    for language, block in re.findall(r"(?sm)^```(\w+)\n(.*?)^```", page):
        if language == "python":
            exec(block, {})
        elif language == "sh":
            printed = fuzzyext(block.removeprefix("fuzzyext ")).out
        elif language == "csv":
            Path("power-clusters/to_label.csv").write_text(block)
        else:
            for piece in re.split(r"\.\.\.|\n", re.sub(r"\d \(\d+\):", "", block)):
                assert piece.strip() in printed

    days = pd.read_csv("power-predicted/memberships.csv", parse_dates=["start"])
    evenings = pd.read_csv("power.csv")["kw"][23::24].to_numpy()
    kinds = days["start"].dt.day_of_week.map({5: "half day", 6: "closed"}).fillna("full day")
    assert days["cluster_name"].equals(kinds.mask(evenings > 5, "lights left on"))
    assert not Path("named/conflicts.csv").exists()
