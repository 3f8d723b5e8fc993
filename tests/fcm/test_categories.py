"""Text columns in tables."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import fuzzyext
from fuzzyext import FuzzyCMeans
from fuzzyext.readers import read_vectors


@pytest.fixture
def customers():
    rng = np.random.default_rng(0)
    plan = rng.choice(["monthly", "yearly", "3"], 300, p=[0.5, 0.3, 0.2])
    return pd.DataFrame(
        {"age": rng.normal(40, 10, 300), "plan": plan, "bill": rng.normal(9, 3, 300)}
    )


def fit(X, **settings):
    return FuzzyCMeans(3, random_state=0, **settings).fit(X)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_a_text_column_weighs_as_a_numeric_one(customers, standardize, dtype):
    model = fit(customers.astype({"plan": dtype}), standardize=standardize)
    assert list(model.feature_names_in_) == ["age", "bill", "plan=3", "plan=monthly", "plan=yearly"]
    table = pd.get_dummies(customers, dtype=float).to_numpy()
    variances = (table / model.scale_).var(0)
    assert variances[2:].sum() == pytest.approx(variances[:2].mean())
    np.testing.assert_allclose(model.cluster_centers_[:, 2:].sum(1), 1)


def test_the_reader_and_a_frame_agree(customers, tmp_path):
    customers.to_csv(tmp_path / "all.csv", index=False)
    assert read_vectors(tmp_path / "all.csv").data.shape == (300, 2)
    samples = read_vectors(tmp_path / "all.csv", keep="plan")
    model = fit(samples, standardize=True)
    np.testing.assert_allclose(model.memberships_, fit(customers, standardize=True).memberships_)
    later = customers[customers.plan == "3"]
    later.to_csv(tmp_path / "later.csv", index=False)
    labels = model.predict(read_vectors(tmp_path / "later.csv", like=samples.settings))
    np.testing.assert_array_equal(labels, model.labels_[later.index])
    with pytest.raises(ValueError, match="like="):
        model.predict(read_vectors(customers.replace("3", "weekly"), keep="plan"))


def test_text_columns_alone(customers):
    for X in (customers[["plan"]], read_vectors(customers, columns="plan")):
        assert adjusted_rand_score(customers.plan, fit(X).labels_) == 1


def test_an_unseen_category_counts_as_the_average(customers, tmp_path):
    fit(customers, standardize=True).save(tmp_path / "model")
    model = fuzzyext.load(tmp_path / "model")
    with pytest.warns(UserWarning, match="`plan`.*`weekly`, in 1 of the rows"):
        distances = model.transform(customers.iloc[[0, 0]].assign(plan=["weekly", None]))
    average = [*customers.iloc[0][["age", "bill"]], *pd.get_dummies(customers.plan).mean()]
    expected = np.linalg.norm((average - model.cluster_centers_) / model.scale_, axis=1)
    np.testing.assert_allclose(distances, [expected, expected])
    assert model.recluster(customers, 2).categories_ == model.categories_


def test_ids_are_refused_and_numbers_as_text_are_numbers(customers):
    with pytest.raises(ValueError, match="`name` is not numeric.*300 different values"):
        fit(customers.assign(name=[f"c{i}" for i in range(300)]))
    assert fit(customers[["age", "bill"]].astype(str)).categories_ is None
