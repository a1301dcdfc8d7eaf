import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse

import rboost
from peer_data import around, as_codes, frame, labels_for, numeric, splits_of, with_zeros

X, SIGNAL = numeric()
X[::4, 3:] = 0
SMALL = {"num_leaves": 8, "min_data_in_leaf": 5, "min_data_per_group": 5, "cat_smooth": 1}


def train(params, data, n_rounds=4):
    return lightgbm.train(SMALL | {"verbose": -1, "num_threads": 1} | params, data, n_rounds)


@pytest.fixture
def imported(tmp_path):
    def convert(source):
        source.save_model(tmp_path / "model.txt")
        return pickle.loads(pickle.dumps(rboost.Booster.from_lightgbm(tmp_path / "model.txt")))

    return convert


def assert_same(model, source, rows):
    expected = source.predict(rows)
    assert_allclose(model.predict(rows), expected, rtol=1e-12, atol=1e-14)
    singly = np.concatenate([model.predict(rows[at : at + 1]) for at in range(12)])
    assert_allclose(singly, expected[:12], rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize(
    ("params", "kind"),
    [
        *(({"objective": n}, "real") for n in ("l2", "l1", "huber", "fair", "quantile", "mape")),
        *(({"objective": name}, "positive") for name in ("poisson", "gamma", "tweedie")),
        *(({"objective": n}, "binary") for n in ("xentropy", "xentlambda", "lambdarank")),
        ({"objective": "binary", "sigmoid": 0.7}, "binary"),
        ({"objective": "multiclass", "num_class": 4}, "classes"),
        ({"objective": "multiclassova", "num_class": 4, "sigmoid": 2}, "classes"),
        ({"objective": lambda raw, data: (raw - data.get_label(), np.ones(len(raw)))}, "real"),
        ({"reg_sqrt": True}, "real"),
        ({"objective": "binary", "boosting": "rf", "subsample": 0.5, "bagging_freq": 1}, "binary"),
        ({"boosting": "dart"}, "real"),
        ({"min_gain_to_split": 1e9}, "real"),
    ],
)
def test_every_objective(params, kind, imported):
    source = train(params, lightgbm.Dataset(X, labels_for(kind, SIGNAL), group=[30] * 10))
    assert_same(imported(source), source, X)


@pytest.mark.parametrize("params", [{}, {"use_missing": False}, {"zero_as_missing": True}], ids=str)
def test_every_kind_of_missing_value(params, imported):
    y = SIGNAL + 3 * (X[:, 4] == 0)
    source = train(params, lightgbm.Dataset(X, y), 10)
    model = imported(source)
    tiny = float(np.float32(1e-35))
    special = {(at, v) for at in range(5) for v in (0, tiny, -tiny, np.nan, np.inf, -np.inf)}
    for rows in around(splits_of(model) | special, X), X.astype(np.float32), with_zeros(X):
        assert_same(model, source, rows)
    assert_allclose(model.shap_values(X), source.predict(X, pred_contrib=True), atol=1e-10)
    model.n_estimators = 30
    model.fit(sparse.csr_matrix(X), y, resume=True)
    assert np.std(model.predict(X) - y) < 0.7 * np.std(source.predict(X) - y)


def test_categories_of_a_frame(imported):
    table, y = frame()
    table = table.rename(columns={"age": "age in years"})
    source = train({}, lightgbm.Dataset(table, y))
    model = imported(source)
    assert any("york" in levels for tree in model.trees_ for levels in tree.categories.values())
    renamed = table["town"].cat.rename_categories({"ely": "new"})
    other = table.assign(town=renamed.cat.reorder_categories(sorted(renamed.cat.categories)))
    for rows in table, other, as_codes(table):
        assert_same(model, source, rows)
    assert_allclose(model.predict(table[table.columns[::-1]]), source.predict(table))


@pytest.mark.parametrize("marked", [["town"], ["town", "code"]])
def test_category_columns_that_count_as_numbers(marked, imported):
    table, y = frame()
    table["size"] = table["size"].cat.as_ordered()
    table["code"] = np.arange(len(table)) % 3
    data = lightgbm.Dataset(table, y + (table["code"] == 1), categorical_feature=marked)
    source = train({}, data, 10)
    assert_same(imported(source), source, table)


@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_codes_in_a_matrix(zero_as_missing, imported):
    table, y = frame()
    codes = as_codes(table) * [1, 100, 1]
    data = lightgbm.Dataset(codes, y, categorical_feature=[1, 2])
    source = train({"zero_as_missing": zero_as_missing}, data, 10)
    model = imported(source)
    codes[:60, 1] = np.resize([7, 100.5, 5000, -3, -0.5, 0.5], 60)
    codes[::7, 0] = 0
    for rows in codes, sparse.csr_matrix(codes), pd.DataFrame(codes):
        assert_same(model, source, rows)


@pytest.mark.parametrize("line_end", [" \n", "\t \r\n"])
def test_spaces_at_the_ends_of_lines_change_nothing(line_end, tmp_path):
    table, y = frame()
    source, path = train({}, lightgbm.Dataset(table, y)), tmp_path / "model.txt"
    path.write_bytes(source.model_to_string().replace("\n", line_end).encode())
    assert_same(rboost.Booster.from_lightgbm(path), source, table)


def test_plots_find_columns_whose_names_have_spaces(imported):
    table = pd.DataFrame(X[:, :2], columns=["age in years", "net pay"])
    model = imported(train({}, lightgbm.Dataset(table, SIGNAL)))
    ax = rboost.plot.staged_predictions(
        model, table[table.columns[::-1]], SIGNAL, feature=0, ax=Figure().subplots()
    )
    assert_allclose(ax.collections[0].get_offsets()[:, 0].filled(np.nan), X[:, 0])


def test_refuses_linear_trees(imported):
    with pytest.raises(ValueError, match="linear trees"):
        imported(train({"linear_tree": True}, lightgbm.Dataset(X, SIGNAL)))


def test_refuses_inconsistent_trees(tmp_path):
    text, path = train({}, lightgbm.Dataset(X, SIGNAL)).model_to_string(), tmp_path / "model.txt"
    first, second = text.index("Tree=0"), text.index("Tree=1")
    for damaged in (
        text[: text.index("end of parameters")],
        text[:first] + text[second:],
        text.replace("left_child=", "left_child=1 ", 1),
        text.replace("threshold=", "other=", 1),
    ):
        path.write_text(damaged)
        with pytest.raises(ValueError, match="not a valid LightGBM"):
            rboost.Booster.from_lightgbm(path)
