"""From a file to results, and from a model back to the same results."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fuzzyext import FuzzyCMeans, load

FEW_STEPS = "--pretrain-steps 4 --joint-steps 4"


def assert_same_results(first, second):
    tables = [pd.read_csv(Path(folder, "memberships.csv")) for folder in (first, second)]
    pd.testing.assert_frame_equal(*tables, atol=1e-4)


def test_vectors(fuzzyext, shops):
    printed = fuzzyext("vectors shops.csv -k 1-2 --label kind")
    assert "41 rows, 3 columns, ids from `shop`" in printed.err and "standardised" in printed.err
    assert "NMI 1.000" in printed.out
    table = pd.read_csv("shops-clusters/memberships.csv")
    assert list(table)[:5] == ["shop", "cluster", "confidence", "outlier_score", "membership_0"]
    memberships = table.filter(like="membership_")
    np.testing.assert_allclose(memberships.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(memberships.max(axis=1), table["confidence"])
    assert "Clusters in shops.csv" in Path("shops-clusters/report.html").read_text("utf-8")

    shops[["returns", "shop", "sales", "kind", "margin"]].to_csv("new.csv", index=False, sep=";")
    fuzzyext("predict shops-clusters/model.fuzzyext new.csv")
    assert_same_results("shops-clusters", "new-predicted")


def test_long_form_series_of_unequal_length(fuzzyext):
    random = np.random.default_rng(0)
    rows = [
        (
            f"m{i}",
            f"2024-01-{t + 1:02}",
            round(np.sin(t * (0.3 + i % 2)) + random.normal(0, 0.05), 3),
            "ab"[i % 2],
        )
        for i in range(16)
        for t in range(20 + i // 2)
        if (i, t) != (3, 5)
    ]
    pd.DataFrame(rows, columns=["meter", "day", "load", "kind"]).to_csv("load.csv", index=False)
    printed = fuzzyext(f"series load.csv -k 2 --label kind --scale series --aligned no {FEW_STEPS}")
    assert "16 series, 20 to 27 steps, 1 channel" in printed.err and "NMI 1.000" in printed.out
    model = load("load-clusters/model.fuzzyext")
    assert (model.scale, model.aligned, model.pretrain_steps) == ("series", False, 4)
    fuzzyext("predict load-clusters/model.fuzzyext load.csv")
    assert_same_results("load-clusters", "load-predicted")


def test_images(fuzzyext, bars):
    printed = fuzzyext(f"images bars -k 2 --label folder {FEW_STEPS}")
    assert "16 grey images" in printed.err and "Left out upright/broken.png" in printed.err
    assert pd.read_csv("bars-clusters/skipped.csv")["file"].tolist() == ["upright/broken.png"]
    fuzzyext("predict bars-clusters bars --label folder")
    assert_same_results("bars-clusters", "bars-predicted")


def test_a_checkpoint_resumes_its_own_fit_only(fuzzyext, shops, no_pictures):
    for out in ("first", "second"):
        fuzzyext(f"vectors shops.csv -k 2 --checkpoint progress --out {out}")
    assert_same_results("first", "second")
    assert (
        "other data or settings" in fuzzyext("vectors shops.csv -k 3 --checkpoint progress", 1).err
    )


def test_predict_with_a_model_saved_from_python(fuzzyext, shops):
    model = FuzzyCMeans(2, random_state=0).fit(shops[["returns", "kind", "margin"]])
    model.save("own.fuzzyext")
    assert "kind=a" in fuzzyext("predict own.fuzzyext shops.csv --dry-run").out
    assert "warning" not in fuzzyext("predict own.fuzzyext shops.csv").err
    assert pd.read_csv("shops-predicted/memberships.csv")["cluster"].tolist() == list(model.labels_)


def test_ids_are_no_formulas(fuzzyext, shops, no_pictures):
    ids = ["=1+1", "+A1", "-B2", "@SUM(A1)", "-5", "007", 'é, "x"']
    shops.loc[:6, "shop"] = ids
    shops.rename(columns={"shop": "=id"}).to_csv("shops.csv", index=False)
    assert fuzzyext("vectors shops.csv -k 2 --quiet").err == ""
    written = pd.read_csv("shops-clusters/memberships.csv", dtype=str)["'=id"]
    assert written[:7].tolist() == ["'" + text for text in ids[:4]] + ids[4:]


def test_demo(fuzzyext):
    pytest.importorskip("aeon")
    printed = fuzzyext("demo")
    assert float(printed.out.split("NMI ")[1][:5]) > 0.65
    assert "pretrain" in printed.err and not list(Path().iterdir())


def test_info(fuzzyext):
    assert "instruction set" in fuzzyext("info").out


def test_help_and_readers_import_no_torch():
    script = (
        "import sys, contextlib, fuzzyext.readers, fuzzyext.cli\n"
        "for command in 'series images vectors recluster predict demo info'.split():\n"
        "    with contextlib.suppress(SystemExit): fuzzyext.cli.main([command, '--help'])\n"
        "assert 'torch' not in sys.modules"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.count("examples:") == 7


def test_a_dry_run_shows_the_plan_and_imports_no_torch(fuzzyext, shops):
    Path("a.tsv").write_text("Load\n\nday\tx\ty\n13/01/24\t1,5\t2\n14/01/24\t2,5\t7\n")
    fuzzyext("vectors shops.csv -k 2 --columns margin returns --out run")
    script = (
        "import sys, fuzzyext.cli\n"
        "assert fuzzyext.cli.main(['predict', 'run', 'shops.csv', '--dry-run']) == 0\n"
        "assert fuzzyext.cli.main(['series', 'a.tsv', '--dry-run']) == 0\n"
        "assert 'torch' not in sys.modules"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    shown = subprocess.check_output([sys.executable, "-c", script], text=True, env=environment)
    predicted, shown = shown.split("Nothing is left out.\n")
    assert "41 rows, 2 columns" in predicted
    assert "--separator tab --decimal , --header 3 --layout columns --time day" in shown
    assert "x       1.5         2.5" in shown and "row 1: above the table: Load" in shown
    plan = shown.split("Plan: ")[1].splitlines()[0]
    assert fuzzyext(f"series a.tsv {plan} --dry-run").out == shown
    assert sorted(os.listdir()) == ["a.tsv", "run", "shops.csv"]


def test_one_recording_is_cut_into_days_and_predicted(fuzzyext, no_pictures):
    times = pd.date_range("2024-01-01", periods=24 * 12, freq="h")
    frame = pd.DataFrame({"time": times, "load": np.cos(times.hour / (2 + times.day % 2))})
    frame.to_csv("load.csv.gz", index=False)
    assert "--window 1D" in fuzzyext("series load.csv.gz", 1).err
    frame[:20].to_csv("day.csv", index=False)
    assert "--window" not in fuzzyext("series day.csv -k 2", 1).err
    fuzzyext(f"series load.csv.gz -k 2 --window 1D {FEW_STEPS}")
    assert "12 series" in fuzzyext("predict load-clusters/model.fuzzyext load.csv.gz --dry-run").out
    fuzzyext("predict load-clusters/model.fuzzyext load.csv.gz")
    assert_same_results("load-clusters", "load-predicted")
