import numpy as np
import pandas as pd
import pytest
import torch

import fuzzyext
from fuzzyext import DAFC, FCACC, FuzzyCMeans, describe
from fuzzyext.explain import Explanation
from fuzzyext.explain.samples import images_of
from fuzzyext.readers import Samples, read_series, read_vectors

pytestmark = pytest.mark.filterwarnings("ignore:the level or size")

GROUPS = np.repeat([0, 1], 30)
HOURS, STEPS = np.arange(24), np.arange(100)


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def fitted(X, k=2, **settings):
    return FCACC(k, preset="fast", random_state=0, **settings).fit(X)


def waves(periods):
    phases = np.random.default_rng(1).uniform(0, 7, (len(periods), 1))
    return np.sin(2 * np.pi * STEPS / periods[:, None] + phases) + 0.2 * noise(len(periods), 100)


def descriptions(X, **settings):
    """Of the first sample's cluster and the last one's."""
    model = fitted(X, **settings)
    return [Explanation(model, X).words[k] for k in model.labels_[[0, -1]]]


@pytest.fixture(scope="module")
def customers():
    table = pd.DataFrame(noise(60, 2) * [3, 5] + [30, 100], columns=["age", "size"])
    table["age"] += 30 * GROUPS
    table["plan"] = np.where(GROUPS, "gold", "basic")
    table["side"] = ["left", "right"] * 30
    table["remark"] = [f"private {i}" for i in range(60)]
    table["complaint"] = ["private a", "private b"] + [None] * 58
    table["town"] = ["Ayr"] * 30 + ["Rye"] * 29 + ["private hamlet"]
    return table.set_axis([f"c{i}" for i in range(60)])


@pytest.fixture(scope="module")
def model(customers):
    return FuzzyCMeans(2, init=[[30, 100], [60, 100]], standardize=True).fit(customers.iloc[:, :2])


def test_values_are_in_the_datas_units(model, customers):
    table = describe(model, customers)
    by_cluster = customers.iloc[:, :2].groupby(model.labels_)
    for name, level in {"typical": 0.5, "p10": 0.1, "p25": 0.25, "p75": 0.75, "p90": 0.9}.items():
        np.testing.assert_allclose(table[name], by_cluster.quantile(level))
    assert list(table["typical"]) == ["age", "size"] and table["size"].tolist() == [30, 30]
    np.testing.assert_array_equal(table["stability"], model.stability(customers.iloc[:, :2]))
    assert set(table["members"][1]) < set(customers.index[30:])
    assert (
        table["description"][1].startswith("high age (") and "size" not in table["description"][1]
    )


def test_few_values_are_broken_down_and_free_text_stays_out(model, customers):
    explanation = Explanation(model, customers)
    assert list(explanation.breakdowns) == ["plan", "town", "side"]
    assert explanation.breakdowns["town"].loc[1].to_dict() == {"Ayr": 0, "Rye": 29, "(other)": 1}
    assert "plan: gold (100% against 0%)" in explanation.context[1]
    assert "side" not in explanation.context[1]
    flat = explanation.table(flat=True)
    assert flat["plan=gold"].tolist() == [0, 1] and flat.columns.is_unique
    assert "private" not in flat.to_csv()


def test_named_columns(model, customers):
    samples = read_vectors(customers.assign(score=np.arange(60.0) ** 2), ignore="score")
    model = FuzzyCMeans(2, init=model.cluster_centers_).fit(samples)
    assert "score" not in Explanation(model, samples).breakdowns
    found = Explanation(model, samples, ["SCORE", "complaint"]).breakdowns
    assert found["score"].loc[0].to_dict() == {
        "0 to 196": 15,
        "225 to 841": 15,
        "900 to 1,936": 0,
        "2,025 to 3,481": 0,
    }
    assert list(found["complaint"]) == ["private a", "private b", "(missing)"]
    with pytest.raises(ValueError, match="by `plna`.*`plan`"):
        describe(model, samples, "plna")


def test_a_rare_label_among_many_is_named():
    X = noise(120, 1) + 50 * (np.arange(120) >= 116)[:, None]
    samples = Samples(X, range(120), labels=np.repeat([f"c{i:02}" for i in range(30)], 4))
    context = describe(FuzzyCMeans(2, init=[[0], [50]]).fit(X), samples)["context"]
    assert context[1] == "label: c29 (100% against 0%)"


def test_values_to_break_down_by_follow_the_index(model, customers):
    X = customers.iloc[:, :2]
    assert describe(model, X, customers["plan"][::-1])["breakdown"]["plan=gold"].tolist() == [0, 1]
    with pytest.raises(ValueError, match="3 rows, for 60 samples"):
        describe(model, X, {"a": [1, 2, 3]})


def test_a_loaded_model_and_other_samples(model, customers, tmp_path):
    model.save(tmp_path / "model")
    loaded = fuzzyext.load(tmp_path / "model")
    pd.testing.assert_frame_equal(describe(loaded, customers), describe(model, customers))
    table = describe(loaded, customers[:20])
    assert table["size"].tolist() == [20, 0] and table["description"][1] == "empty"
    assert table["typical"].loc[1].isna().all()


def test_names_and_conflicts():
    X = noise(60, 2) + 9 * GROUPS[:, None]
    known = {**dict.fromkeys(range(9), "low"), **dict.fromkeys([9, *range(50, 60)], "high")}
    model = FuzzyCMeans(2, random_state=0).fit(X, known=known)
    assert describe(model, X)["name"][model.labels_[0]] == "low"
    assert Explanation(model, X).conflicts.tolist() == [9]
    assert Explanation(model, X[::-1]).conflicts.tolist() == []


def test_a_column_of_zeros_and_ones_is_a_share():
    X = pd.DataFrame({"x": noise(60) + 20 * GROUPS, "senior": np.arange(60) >= 36})
    table = describe(FuzzyCMeans(2, init=[[0, 0], [20, 1]]).fit(X), X)
    assert table["typical"]["senior"].tolist() == [0, 0.8]
    assert "senior=1 (80% against 0%)" in table["description"][1]


def test_categories_are_shares_from_a_frame_and_from_a_reader(customers):
    frame = customers[["plan", "size"]].copy()
    frame.loc["c59", "plan"] = None
    for X, shown in [
        (frame, frame.assign(side=customers["side"])),
        [read_vectors(frame, keep="plan")] * 2,
    ]:
        model = FuzzyCMeans(2, standardize=True, random_state=0).fit(X)
        table, gold = describe(model, shown), model.labels_[30]
        assert list(table["typical"]) == ["size", "plan=basic", "plan=gold"]
        assert table["typical"]["plan=gold"][gold] > 0.95
        assert table["description"][gold].startswith("plan=gold (")
        assert "basic" not in table["description"][gold]


def test_days_are_told_by_the_clock_and_the_calendar():
    times = pd.date_range("2024-01-01", periods=70 * 24, freq="h")
    peaks = np.where(times.day_of_week < 5, 8, 15)
    load = 100 + 50 * np.exp(-((times.hour - peaks) ** 2) / 4) + noise(len(times))
    samples = read_series(pd.DataFrame({"time": times, "load": load}), window="1D")
    model = fitted(samples, aligned=True)
    weekend = describe(model, samples).loc[model.labels_[5]]
    assert "peaks at 15:00" in weekend["description"].item()
    assert weekend["context"].item() == "weekday: Sat or Sun (100% against 0%)"
    assert weekend["curve"].item() == "median"
    assert weekend["typical"]["15:00"] == pytest.approx(150, abs=1)
    assert weekend["breakdown"]["month=Jan"] == 8 / 20


@pytest.mark.parametrize("aligned", [False, True])
def test_waves_of_any_phase_are_shown_by_a_member(aligned):
    X = waves(np.where(GROUPS, 20, 10))
    table = describe(fitted(X, 1, aligned=aligned), X)
    assert table["curve"][0] == "member"
    np.testing.assert_array_equal(table["typical"].loc[0], X[table["members"][0][0]])


def test_words_for_period():
    first, second = descriptions(waves(np.where(GROUPS, 40, 10)))
    periods = [float(text.removeprefix("repeats every ").split()[0]) for text in (first, second)]
    assert periods == pytest.approx([10, 40], rel=0.05)
    assert not any(word in first + second for word in ("peaks", "level", "at step", "from step"))


def test_words_for_level_size_and_trend():
    X = waves(np.full(60, 10))
    assert descriptions(X + 5 * GROUPS[:, None])[1].startswith("high level (5")
    assert descriptions(X * (1 + 3 * GROUPS[:, None]))[1].startswith("large swings (2.")
    rising, falling = descriptions(X + np.outer(1 - 2 * GROUPS, STEPS - 49.5) / 10)
    assert "rises (+9." in rising and "falls (-9." in falling and "repeats" not in rising


def test_standardised_series_have_no_level_or_swings_to_name():
    X = waves(np.where(GROUPS, 20, 10))
    X = (X - X.mean(1, keepdims=True)) / X.std(1, keepdims=True) + 1e-7 * GROUPS[:, None]
    assert not any("level" in text or "swings" in text for text in descriptions(X))


def test_what_the_model_disregards_is_not_named():
    X = waves(np.where(GROUPS, 20, 10)) + 9 * GROUPS[:, None]
    assert "level" not in descriptions(X, scale="series")[0]


def test_the_channel_that_differs_is_named():
    X = np.stack([noise(60, 100), waves(np.where(GROUPS, 20, 10))], axis=1)
    assert descriptions(X)[0].startswith("channel 2: repeats every")


@pytest.mark.parametrize(
    "form", [list, torch.tensor, lambda X: X.swapaxes(1, 2), lambda X: [x.T for x in X]]
)
def test_any_form_of_series_gives_the_same(form):
    X = np.stack([waves(np.where(GROUPS, 20, 10))] * 2, axis=1)[::3]
    model = fitted(X)
    np.testing.assert_array_equal(describe(model, form(X))["p90"], describe(model, X)["p90"])


def test_flagged_series_are_not_typical():
    X = noise(60, 24) + 9 * GROUPS[:, None]
    X[:8] = 0
    model = fitted(X, aligned=True)
    assert min(describe(model, X)["members"][model.labels_[0]]) >= 8


def test_missing_and_hot_pixels_do_not_count():
    X = 100 + noise(60, 8, 8) + 20 * GROUPS[:, None, None]
    X[:, 0, 0], X[:, 4, 4] = np.nan, 1e6
    model = DAFC(2, pretrain_steps=2, joint_steps=0, random_state=0).fit(X)
    brightness = describe(model, X)["typical"]["brightness"]
    assert sorted(brightness) == pytest.approx([100, 120], abs=1)
    dark, light = (images_of(X, [row])[0].mean() for row in (0, 59))
    assert light > dark + 100


def test_a_table_of_features_is_described_by_its_columns():
    X = noise(60, 4) + 9 * np.eye(4)[GROUPS]
    model = DAFC(2, pretrain_steps=2, joint_steps=0, random_state=0).fit(X)
    assert "high column 2" in describe(model, X)["description"][model.labels_[-1]]


def test_images_are_told_by_their_light_and_colour():
    X = np.random.default_rng(0).integers(0, 60, (60, 8, 8, 3)).astype(np.uint8)
    X[30:, ..., 0] += 150
    model = DAFC(2, backbone=None, pretrain_steps=2, joint_steps=0, random_state=0).fit(X)
    red = describe(model, X).loc[model.labels_[-1]]
    assert "high red tint" in red["description"].item()
    assert red["typical"]["brightness"] == pytest.approx(79.5, abs=1)
