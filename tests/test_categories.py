"""Categorical features, as users see them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import rboost
from random_problems import assert_same_model


def stump(X, y, **params):
    model = rboost.Booster(n_estimators=1, max_depth=1, learning_rate=1, reg_lambda=0, **params)
    return model.fit(X, y)


def test_one_split_parts_any_two_sets_of_levels(tree_method):
    X = pd.DataFrame({"x": list("abcdefgh") * 100})
    y = X["x"].isin(list("adeg"))
    model = stump(X, y, tree_method=tree_method)
    assert_allclose(model.predict(X), y, atol=1e-12)
    assert model.trees_[0].categories[0] in (tuple("adeg"), tuple("bcfh"))


@pytest.mark.parametrize("missing_label", [0, 1])
def test_unseen_and_unused_levels_go_with_the_missing(missing_label, tree_method):
    X = pd.DataFrame({"x": pd.Categorical(["a", "b", None] * 100, ["unused", "b", "a"])})
    model = stump(X, [0, 1, missing_label] * 100, tree_method=tree_method)
    predicted = model.predict(pd.DataFrame({"x": [None, "new", "unused", "a", "b"]}))
    assert_allclose(predicted, [missing_label] * 3 + [0, 1], atol=1e-12)


@pytest.mark.parametrize("common", ["a", "b"])
def test_with_none_missing_in_training_they_go_with_the_most_rows(common):
    X = pd.DataFrame({"x": ["a", "b"] * 50 + [common] * 100})
    predicted = stump(X, X["x"] == common).predict(pd.DataFrame({"x": [None, "new"]}))
    assert_allclose(predicted, 1)


def test_the_order_of_levels_and_unused_ones_change_nothing(tree_method, rng):
    codes = rng.integers(0, 30, 900)
    y = rng.normal(size=30)[codes] + rng.normal(size=900)
    text = pd.DataFrame({"x": [f"level {code}" for code in codes]})
    declared = text.astype(pd.CategoricalDtype([f"level {i}" for i in rng.permutation(2000)]))
    forms = [text, declared, pl.from_pandas(declared), pa.table(declared)]
    models = [rboost.Booster(n_estimators=4, tree_method=tree_method).fit(X, y) for X in forms]
    for model, X in zip(models, forms, strict=True):
        assert_same_model(model, models[0])
        assert_array_equal(models[0].predict(X), model.predict(text))


@pytest.mark.parametrize("repeats", [100, 300])
@pytest.mark.parametrize(
    "levels", [[3, 1, 2], [-2, 0, 5], [0.5, 0.25, 1], [0, 10**15, -np.inf], [2**30, 2**30 + 1, 7]]
)
def test_any_numbers_can_be_levels(levels, repeats):
    x, y = np.array([*levels, np.nan] * repeats), np.tile([1, 1, 0, 0], repeats)
    frame = pd.DataFrame({"x": x})
    forms = [x[:, None], sparse.csr_array(x[:, None]), frame, frame.astype("category")]
    for train in forms:
        model = stump(train, y, categorical_features=[0])
        for test in forms:
            assert_allclose(model.predict(test), y, atol=1e-12)
        assert_allclose(model.predict([[levels[0]], [1234]]), [1, 0], atol=1e-12)


def test_identifiers_too_long_for_a_float_stay_distinct():
    cells, y = [2**62, 2**62 + 1, 2**62 + 2, None] * 100, [0, 1, 0, 0] * 100
    forms = [
        pd.DataFrame({"x": pd.array(cells, "Int64")}),
        pl.DataFrame({"x": cells}),
        pa.table({"x": cells}),
        [[cell] for cell in cells],
    ]
    for X in forms:
        model = stump(X, y, categorical_features=[0])
        assert_allclose(model.predict(X), y, atol=1e-12)
        assert_allclose(model.predict(np.array(cells[:3])[:, None]), y[:3], atol=1e-12)


def test_levels_of_other_types_survive_a_file(tmp_path):
    bands = pd.cut(np.arange(400) % 4, 4)
    days = pd.Categorical.from_codes(bands.codes, pd.date_range("2024-01-01", periods=4))
    mixed = pd.Categorical.from_codes(bands.codes, [1, "1", 2.5, "\n"])
    hashes = pd.Categorical.from_codes(bands.codes, [2**100 + i for i in range(4)])
    for column in (bands, days, mixed, hashes):
        X, y = pd.DataFrame({"x": column}), bands.codes % 2
        stump(X, y).save(tmp_path / "model.json")
        model = rboost.Booster.load(tmp_path / "model.json")
        assert_allclose(model.predict(X), y, atol=1e-12)
        assert_allclose(model.predict(X[1:3]), y[1:3], atol=1e-12)


@pytest.mark.parametrize("levels", [["a", None, "b"], [1.5, np.nan, 2.5]])
def test_a_null_among_arrow_levels_is_missing(levels):
    column = pa.DictionaryArray.from_arrays([0, 1, 2] * 100, levels)
    model = stump(pa.table({"x": column}), [0, 1, 0] * 100)
    assert_allclose(model.predict(pl.DataFrame({"x": [levels[0], None]})), [0, 1], atol=1e-12)


def test_text_in_lists_and_arrays_is_categorical():
    rows, y = [["a", 1.5], ["b", 2], ["c", 0]] * 100, [0, 1, 0] * 100
    for X in (rows, np.array(rows, dtype=object), np.array(rows)[:, :1]):
        assert_allclose(stump(X, y).predict(X), y, atol=1e-12)


def test_a_hundred_thousand_levels(tree_method, rng):
    levels = rng.choice(2**60, 100_000, replace=False)
    X, y = np.tile(levels, 3)[:, None], np.tile(levels % 2, 3)
    model = stump(X, y, categorical_features=[0], tree_method=tree_method)
    assert_allclose(model.predict(X[:1000]), y[:1000], atol=1e-12)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["colour"], "did you mean 'color'"),
        ([2], "position 2, but X has 2 columns"),
        ("color", "must be a list"),
        ([True, False], "names or positions"),
        (["day"], "column 'day' of X is a datetime"),
    ],
)
def test_a_bad_list_of_categorical_features_is_refused(given, message):
    X = pd.DataFrame({"color": [1, 2], "day": pd.date_range("2024-01-01", periods=2)})
    with pytest.raises((TypeError, ValueError), match=message):
        stump(X, [0, 1], categorical_features=given)


@pytest.mark.parametrize(
    ("given", "message"),
    [(iter([2]), "must be a list"), ({2: False}, "must be a list"), ([0, 0, 1], "not a mask")],
)
def test_what_would_be_misread_as_a_list_of_columns_is_refused(given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        stump(np.eye(3), [0, 1, 2], categorical_features=given)


def test_a_resumed_fit_cannot_turn_numbers_into_categories():
    model = stump(np.eye(3), [0, 1, 2], categorical_features=[0])
    model.categorical_features = [0, 2]
    with pytest.raises(ValueError, match="cannot resume: categorical_features lists column 2"):
        model.fit(np.eye(3), [0, 1, 2], resume=True)
