import json
import pickle

import numpy as np
import pytest
import xgboost

import rboost
from peer_data import (
    XGBOOST_VERSION,
    around,
    as_codes,
    assert_close32,
    frame,
    labels_for,
    numeric,
    splits_of,
    with_zeros,
)

X, SIGNAL = numeric()


def since(*version):
    return pytest.mark.skipif(version > XGBOOST_VERSION, reason="needs a later XGBoost")


def train(params, data, n_rounds=4, **options):
    settings = {"nthread": 1, "max_depth": 4, "tree_method": "hist", "verbosity": 0}
    return xgboost.train(settings | params, data, n_rounds, **options)


@pytest.fixture(params=["json", "ubj"])
def imported(request, tmp_path):
    def convert(source):
        source.save_model(path := tmp_path / f"model.{request.param}")
        return rboost.Booster.from_xgboost(path)

    return convert


VECTOR = {"multi_strategy": "multi_output_tree"}
QUANTILES = {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55]}
EXPECTILES = {"objective": "reg:expectileerror", "expectile_alpha": [0.1, 0.5, 0.9]}
SOFTMAX = {"objective": "multi:softprob", "num_class": 4}
CASES = [
    *(({"objective": f"reg:{n}error"}, "real") for n in ("squared", "absolute", "pseudohuber")),
    *(
        ({"objective": name}, "positive")
        for name in ("reg:squaredlogerror", "count:poisson", "reg:gamma", "reg:tweedie")
    ),
    *(({"objective": f"binary:{n}"}, "binary") for n in ("logistic", "logitraw", "hinge")),
    *(({"objective": f"rank:{n}"}, "binary") for n in ("ndcg", "map", "pairwise")),
    ({"objective": "reg:logistic", "base_score": 0.2}, "binary"),
    ({"objective": "survival:cox"}, "positive"),
    ({"objective": "survival:aft", "aft_loss_distribution": "logistic"}, "positive"),
    (SOFTMAX, "classes"),
    (SOFTMAX | {"num_parallel_tree": 3, "subsample": 0.6}, "classes"),
    ({}, "columns"),
    ({"objective": "binary:logistic"}, "tags"),
    ({"booster": "dart", "rate_drop": 0.5}, "real"),
    ({"tree_method": "exact", "gamma": 8, "max_depth": 7}, "real"),
    ({"grow_policy": "lossguide", "max_leaves": 9}, "real"),
    ({"gamma": 1e9}, "real"),
    pytest.param(VECTOR, "columns", marks=since(2, 0)),
    pytest.param(VECTOR | SOFTMAX, "classes", marks=since(2, 0)),
    pytest.param(QUANTILES, "real", marks=since(2, 0)),
    pytest.param(EXPECTILES, "real", marks=since(3, 3)),
]


@pytest.mark.parametrize(("params", "kind"), CASES, ids=str)
def test_predicts_what_the_source_does(params, kind, imported, tmp_path):
    y = labels_for(kind, SIGNAL)
    data = xgboost.DMatrix(X, y)
    if params.get("objective") == "survival:aft":
        data.set_info(label_lower_bound=y, label_upper_bound=y * 1.5)
    source = train(params, data)
    model = imported(source)
    assert model.n_rounds_ == 4
    unseen = np.where(np.eye(5)[np.arange(len(X)) % 5], np.nan, X)
    for rows in X, unseen, with_zeros(X):
        assert_close32(model.predict(rows), source.predict(xgboost.DMatrix(rows)))
    expected = source.predict(data, output_margin=True, iteration_range=(0, 2))
    assert_close32(model.predict(X, raw=True, n_rounds=2), expected)

    model.to_xgboost(path := tmp_path / "again.ubj")
    if "quantile_alpha" not in params or XGBOOST_VERSION >= (3, 4):
        assert_close32(xgboost.Booster(model_file=path).predict(data), source.predict(data))


def test_float64_values_at_a_threshold_go_the_same_way(imported):
    source = train({}, xgboost.DMatrix(X * [1, 1e-42, 1e20, 1, 1], SIGNAL))
    model = imported(source)
    splits = splits_of(model)
    rows = around(splits | {(at, float(np.float32(t))) for at, t in splits}, X)
    assert np.array_equal(model.apply(rows), source.predict(xgboost.DMatrix(rows), pred_leaf=True))


def test_explains_saves_and_trains_on(imported, tmp_path):
    matrix, y = with_zeros(X), SIGNAL > 0
    source = train({"objective": "binary:logistic"}, data := xgboost.DMatrix(matrix, y))
    model = imported(source)
    assert_close32(model.shap_values(matrix), source.predict(data, pred_contribs=True))
    model.save(tmp_path / "own.json")
    before = model.predict(matrix)
    for twin in rboost.Booster.load(tmp_path / "own.json"), pickle.loads(pickle.dumps(model)):
        assert np.array_equal(twin.predict(matrix), before)

    model.n_estimators = 20
    model.fit(matrix, y, eval_set=[(matrix, y)], resume=True)
    losses = model.history_["valid_0"]["logloss"]
    assert losses[-1] < 0.9 * losses[3]
    assert np.array_equal(model.predict(matrix, n_rounds=4), before)
    dense = np.where(matrix.toarray() == 0, np.nan, matrix.toarray())
    assert np.array_equal(model.predict(matrix), model.predict(dense))


@pytest.mark.parametrize(
    ("params", "kind"),
    [
        ({"objective": "reg:squaredlogerror"}, "positive"),
        ({"objective": "reg:pseudohubererror", "huber_slope": 3}, "real"),
        ({"objective": "reg:tweedie", "tweedie_variance_power": 1.2}, "positive"),
        ({"objective": "survival:cox"}, "positive"),
        ({"objective": "binary:hinge"}, "binary"),
        (SOFTMAX, "classes"),
        pytest.param(QUANTILES | {"quantile_alpha": 0.9}, "real", marks=since(2, 0)),
    ],
    ids=str,
)
def test_trains_on_with_the_objective_of_the_file(params, kind, imported):
    y = labels_for(kind, SIGNAL)
    model = imported(train(params, xgboost.DMatrix(X, y), 2))
    model.n_estimators = 12
    (losses,) = model.fit(X, y, eval_set=[(X, y)], resume=True).history_["valid_0"].values()
    assert losses[-1] < losses[1]


def test_a_model_that_trained_on_goes_back(imported, tmp_path):
    model = imported(train({"tree_method": "exact"}, xgboost.DMatrix(X, SIGNAL)))
    model.n_estimators = 20
    model.fit(X, SIGNAL, resume=True).to_xgboost(path := tmp_path / "again.json")
    assert_close32(xgboost.Booster(model_file=path).inplace_predict(X), model.predict(X))


def test_keeps_the_rounds_up_to_the_best(imported):
    held = xgboost.DMatrix(*numeric(seed=1))
    options = {"evals": [(held, "held")], "early_stopping_rounds": 3, "verbose_eval": False}
    source = train({"eta": 1}, xgboost.DMatrix(X, SIGNAL), 50, **options)
    model = imported(source)
    assert model.best_iteration_ == source.best_iteration == source.num_boosted_rounds() - 4
    expected = source.predict(xgboost.DMatrix(X), iteration_range=(0, source.best_iteration + 1))
    assert_close32(model.predict(X), expected)


def test_categories_of_a_frame(imported):
    table, y = frame()
    source = train({}, data := xgboost.DMatrix(table, y, enable_categorical=True))
    model, expected = imported(source), source.predict(data)
    assert_close32(model.predict(table[["size", "age", "town"]]), expected)
    assert_close32(model.predict(as_codes(table)), expected)
    assert_close32(model.shap_values(table), source.predict(data, pred_contribs=True))
    as_text = table.astype({"town": object})
    if XGBOOST_VERSION >= (3, 1):
        assert_close32(model.predict(as_text), expected)
    else:
        with pytest.raises(TypeError, match="only the codes"):
            model.predict(as_text)
    model.n_estimators = 30
    assert np.std(model.fit(table, y, resume=True).predict(table) - y) < 0.5 * np.std(expected - y)


def test_codes_without_names(imported, tmp_path):
    table, y = frame()
    codes = as_codes(table) * [1, 100, 1]
    types = {"feature_types": ["q", "c", "c"], "enable_categorical": True}
    source = train({}, xgboost.DMatrix(codes, y, **types))
    model = imported(source)
    codes[:40, 1] = np.resize([7, 100.5, 5000, -3, -0.5], 40)
    expected = source.inplace_predict(codes)
    assert_close32(model.predict(codes), expected)
    model.to_xgboost(path := tmp_path / "again.json")
    assert_close32(xgboost.Booster(model_file=path).inplace_predict(codes), expected)


@since(3, 1)
def test_level_names_beyond_ascii(imported):
    table, y = frame()
    table["town"] = table["town"].cat.rename_categories({"bath": "münchen"})
    source = train({}, data := xgboost.DMatrix(table, y, enable_categorical=True))
    if XGBOOST_VERSION >= (3, 4):
        model, table = imported(source), table.astype({"town": object})
    else:
        with pytest.warns(UserWarning, match="garbles"):
            model = imported(source)
    assert_close32(model.predict(table), source.predict(data))


def test_refuses_a_linear_model(imported):
    source = xgboost.train({"booster": "gblinear", "verbosity": 0}, xgboost.DMatrix(X, SIGNAL), 1)
    with pytest.raises(ValueError, match="gblinear"):
        imported(source)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("left_children", [0, -1, -1], "the child 0"),
        ("left_children", [2, -1, -1], "two parents"),
        ("right_children", [7, -1, -1], "the child 7"),
        ("split_indices", [9, 0, 0], "feature 9"),
        ("default_left", [0], "differ in length"),
        ("split_type", [1, 0, 0], "category sets"),
    ],
)
def test_refuses_an_inconsistent_tree(field, value, message, tmp_path):
    document = json.loads(
        bytes(train({"max_depth": 1}, xgboost.DMatrix(X, SIGNAL)).save_raw("json"))
    )
    document["learner"]["gradient_booster"]["model"]["trees"][0][field] = value
    (path := tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match=message):
        rboost.Booster.from_xgboost(path)
