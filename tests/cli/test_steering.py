"""Saying what the clusters are, naming them, and asking for others."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from torch import nn

from fuzzyext import DAFC, FCACC, load, readers
from fuzzyext.cli.known import read_known
from fuzzyext.deep.loop import Loop
from fuzzyext.images import zoo
from fuzzyext.shades import PHOTO_BACKBONE
from tests.images.data import photos

FEW_STEPS = "--pretrain-steps 4 --joint-steps 0"


def table_in(folder, name="memberships.csv"):
    return pd.read_csv(Path(folder, name), keep_default_na=False)


@pytest.fixture
def days(tmp_path):
    """Three weeks of two meters. Weekends peak later, and the first day of one is stuck."""
    times = pd.date_range("2024-01-01", periods=24 * 21, freq="h")
    is_weekend = times.day_of_week > 4
    load = np.exp(-((times.hour - np.where(is_weekend, 14, 8)) ** 2) / 8).to_numpy()
    one = pd.DataFrame({"time": times, "kind": np.where(is_weekend, "rest", "work")})
    table = pd.concat([one.assign(meter="mill", load=load), one.assign(meter="farm", load=load)])
    table["load"] += np.random.default_rng(0).normal(0, 0.03, len(table))
    table.iloc[:24, -1] = 0.2
    table.to_csv(tmp_path / "days.csv", index=False)


def test_windows_join_back_and_python_agrees(fuzzyext, days):
    printed = fuzzyext(
        "series days.csv -k 2 --window 1D --id meter --describe KIND meter --preset fast"
    )
    assert "share a clock" in printed.out and "1 constant" in printed.out
    table = table_in("days-clusters")
    assert list(table)[-4:] == ["flag", "source", "start", "kind"]
    assert table.iloc[0, -4:].tolist() == ["constant", "mill", "2024-01-01", "work"]
    assert table[1:].groupby("kind")["cluster"].agg(set).map(len).tolist() == [1, 1]

    clusters = table_in("days-clusters", "clusters.csv").set_index("cluster")
    rest = clusters.loc[table["cluster"][5]]
    assert rest["typical 14:00"] == pytest.approx(1, abs=0.05) and rest["kind=rest"] > 0.9
    assert rest["description"] in printed.out

    samples = readers.read_series("days.csv", window="1D", id="meter")
    model = FCACC(2, preset="fast", random_state=0).fit(samples)
    np.testing.assert_allclose(table.filter(like="membership"), model.memberships_, atol=1e-5)
    fuzzyext("predict days-clusters days.csv")
    pd.testing.assert_frame_equal(table_in("days-predicted"), table, atol=1e-4)
    assert not hasattr(load("days-clusters/model.fuzzyext"), "labels_")


def test_filled_in_suggestions_name_the_clusters(fuzzyext, days, monkeypatch, no_pictures):
    printed = fuzzyext(f"series days.csv -k 3 --window 1D --label kind {FEW_STEPS}")
    truth = table_in("days-clusters").set_index("meter")["kind"]
    asked = table_in("days-clusters", "to_label.csv")
    assert len(asked) == 15 and not any(asked["label"]) and "kind" not in asked
    asked.loc[:7, "label"] = truth[asked["meter"][:8]].array
    asked.to_csv("days-clusters/to_label.csv", index=False)
    before = {path: path.read_bytes() for path in Path("days-clusters").iterdir()}

    monkeypatch.setattr(Loop, "run", lambda *_: pytest.fail("it trained"))
    again = fuzzyext(printed.out.split("to_label.csv: fuzzyext ")[1] + " -k 2")
    assert "samples that were not known" in again.out
    table = table_in("days-clusters-k2")
    assert (table["cluster_name"] == table["kind"])[1:].all() and sum(table["known"] != "") == 8
    assert set(table_in("days-clusters-k2", "clusters.csv")["name"]) == {"rest", "work"}
    assert set(table_in("days-clusters-k2", "to_label.csv")["meter"]).isdisjoint(asked["meter"][:8])
    assert before == {path: path.read_bytes() for path in Path("days-clusters").iterdir()}

    fuzzyext("predict days-clusters-k2 days.csv")
    assert table_in("days-predicted")["cluster_name"].equals(table["cluster_name"])
    assert "no names" in fuzzyext("recluster days-clusters-k2 days.csv -k 2-3").err
    assert (
        "another --out" in fuzzyext("recluster days-clusters days.csv --out days-clusters", 1).err
    )


def test_a_column_of_labels_with_a_wrong_one(fuzzyext, shops, no_pictures):
    shops["checked"] = shops["kind"].map({"a": 1, "b": 2})[:12]
    shops.loc[0, "checked"] = 2
    shops.to_csv("shops.csv", index=False)
    printed = fuzzyext("vectors shops.csv -k 2 --known checked --ignore sales")
    assert "2 columns" in printed.err and "5 `1`, 7 `2`" in printed.err
    assert "s0: known as 2, in cluster" in printed.out
    conflicts = table_in("shops-clusters", "conflicts.csv")
    assert conflicts[["shop", "known", "cluster_name"]].to_numpy().tolist() == [["s0", 2, 1]]
    fuzzyext("vectors shops.csv -k 2 --ignore checked --overwrite")
    assert not Path("shops-clusters/conflicts.csv").exists()


def test_labels_for_scoring_change_no_result(fuzzyext, shops, no_pictures):
    fuzzyext("vectors shops.csv -k 3 --out plain")
    fuzzyext("vectors shops.csv -k 3 --label kind --out scored")
    assert table_in("scored").drop(columns="kind").equals(table_in("plain"))
    assert table_in("scored", "to_label.csv").equals(table_in("plain", "to_label.csv"))


def test_only_text_that_was_asked_for_is_written(fuzzyext, shops):
    shops["owner"] = [f"Private {i // 2}" for i in range(41)]
    shops["cluster"], shops["=staff"] = "=" + shops["kind"], np.arange(41) % 7
    shops.to_csv("shops.csv", index=False)
    fuzzyext("vectors shops.csv -k 2 --describe cluster 8 --known cluster")
    for path in Path("shops-clusters").iterdir():
        assert b"Private" not in path.read_bytes()
        assert path.suffix != ".csv" or ",=" not in path.read_text()
    table = table_in("shops-clusters")
    assert table["'=staff"].equals(shops["=staff"]) and table["cluster"].dtype == int
    assert table["cluster (input)"].equals("'" + shops["cluster"])


def test_a_text_column_as_data(fuzzyext, shops, no_pictures):
    fuzzyext("vectors shops.csv -k 2 --keep kind --ignore margin returns")
    assert sorted(table_in("shops-clusters", "clusters.csv")["typical kind=a"]) == [0, 1]
    shops.replace("b", "c").to_csv("new.csv", index=False)
    assert "has not seen" in fuzzyext("predict shops-clusters new.csv").err
    fuzzyext("recluster shops-clusters shops.csv -k 4")
    assert table_in("shops-clusters-k4")["cluster"].nunique() == 4
    assert "not data" in fuzzyext("recluster shops-clusters shops.csv --describe sales", 1).err


def test_embeddings(fuzzyext, no_pictures):
    random, groups = np.random.default_rng(0), np.arange(60) % 3
    np.savez(
        "text", x=random.normal(size=(3, 16))[groups] + random.normal(0, 0.1, (60, 16)), y=groups
    )
    printed = fuzzyext(f"vectors text.npz -k 3 --label y --embeddings {FEW_STEPS}")
    assert "NMI 1.000" in printed.out and "standardised" not in printed.err
    assert isinstance(load("text-clusters/model.fuzzyext"), DAFC)
    assert "NMI 1.000" in fuzzyext("predict text-clusters text.npz --label y").out
    assert "NMI 1.000" in fuzzyext("recluster text-clusters text.npz -k 2-4").out


def test_photos_get_a_backbone_that_runs_once(fuzzyext, monkeypatch, no_pictures):
    seen, backbone = [], nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Conv2d(3, 8, 1))
    backbone.register_forward_hook(lambda _, x, __: seen.append(int(x[0].flatten(1).any(1).sum())))
    monkeypatch.setattr(zoo, "pretrained", lambda _: (backbone, None))
    monkeypatch.setattr(zoo, "rebuilt", lambda *_: backbone)
    os.mkdir("photos")
    for i, image in enumerate(images := photos(20)[0]):
        Image.fromarray(image).save(f"photos/{i:02}.png")

    printed = fuzzyext(f"images photos -k 2 --label folder {FEW_STEPS}")
    assert PHOTO_BACKBONE in printed.out and "data on each image" in printed.out
    assert sum(seen) == len(images) == len(np.load("photos-clusters/features.npy"))
    fuzzyext("recluster photos-clusters photos -k 3")
    fuzzyext("recluster photos-clusters-k3 photos -k 2")
    assert sum(seen) == len(images) and "label" in table_in("photos-clusters-k3-k2")

    Image.fromarray(images[0][::-1]).save("photos/00.png")
    assert "runs again" in fuzzyext("recluster photos-clusters photos").err
    assert sum(seen) == 2 * len(images)
    printed = fuzzyext(f"images photos -k 2 --from-scratch --overwrite {FEW_STEPS}")
    assert "from scratch" in printed.out and not Path("photos-clusters/features.npy").exists()


def known_in(path, ids):
    return read_known(readers.Samples(None, ids, "shop"), pd.DataFrame(), [Path(path)])


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        ("shop,label,cluster\nc,x,0\nb,,1\na,y,1\n", "abc"),
        ("\ufeffChecked in May\r\n\r\nLabel ; note ; Shop\r\nx;sure, yes;c\r\ny ;;a\r\n", "abc"),
        ("c\tx\nb\tNA\na\ty\na\ty", "abc"),
        ("kind,id\nx,c\ny,a\n", "abc"),
        ("id,label\n'=c,x\n=a,y\n", ["=a", "=b", "=c"]),
        ("id,kind\n9,x\n7.0,y\n", ["007", "008", "009"]),
        ("id;label\n3.000;x\n1.000;y\n", ["1000", "3", "3000"]),
        ("3,x\n1,y\n", range(1, 4)),
        ("shop,label\n13/01/2024,x\n11/01/2024,y\n", ["2024-01-11", "2024-01-12", "2024-01-13"]),
    ],
)
def test_forms_of_a_file_of_labels(tmp_path, content, ids):
    (tmp_path / "known.csv").write_bytes(content.encode())
    assert known_in(tmp_path / "known.csv", ids) == {2: "x", 0: "y"}


@pytest.mark.parametrize(
    ("content", "ids", "cause"),
    [
        ("", "abc", "two columns"),
        ("shop,label\na,\n", "abc", "holds no labels"),
        ("shop,kind,note\na,x,y\n", "abc", "headed `label`"),
        ("a,x\na,y\n", "abc", "two known labels"),
        ("a,x\n", "aab", "several samples"),
        ("7,x\n", ["07", "007"], "several samples"),
        ("z,x\n", "abc", "none of `z`"),
        ("01/02/2024,x\n", ["2024-01-02", "2024-02-01"], "none of `01/02/2024`"),
    ],
)
def test_a_file_of_labels_that_cannot_be_read(tmp_path, content, ids, cause):
    (tmp_path / "known.csv").write_text(content)
    with pytest.raises(ValueError, match=cause):
        known_in(tmp_path / "known.csv", ids)


def test_labels_that_look_alike_are_pointed_out(tmp_path):
    (tmp_path / "known.csv").write_text("a,Big\nb,big.\nc,1.0\nd,1\ne,bigger\n")
    with pytest.warns(UserWarning, match="`Big` and `big.` count as two") as caught:
        known = known_in(tmp_path / "known.csv", "abcde")
    assert len(caught) == 1 and known[2] == known[3] == "1"


def test_a_workbook_of_labels(tmp_path):
    pytest.importorskip("openpyxl")
    table = pd.DataFrame({"shop": pd.to_datetime(["2024-01-02", "2024-01-01"]), "label": [7, None]})
    table.to_excel(tmp_path / "known.xlsx")
    assert known_in(tmp_path / "known.xlsx", ["2024-01-01", "2024-01-02"]) == {1: "7"}


def test_labels_of_absent_samples_are_listed(tmp_path):
    (tmp_path / "known.csv").write_text("shop,label\nz,x\nb,y\n")
    with pytest.warns(UserWarning, match="1 row whose id is no sample's: `z`"):
        assert known_in(tmp_path / "known.csv", "abc") == {1: "y"}
