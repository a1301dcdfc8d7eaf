import json

import lightgbm
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose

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
)
from rboost.objectives import Quantile, Tweedie

X, SIGNAL = numeric()
CASES = [
    *((name, "real") for name in ("squared_error", "absolute_error", "huber", "quantile")),
    *((name, "positive") for name in ("poisson", "gamma", Tweedie(1.2), "cox", "aft")),
    *((name, "binary") for name in ("logistic", "hinge")),
    ("softmax", "classes"),
    ("squared_error", "columns"),
    ("logistic", "tags"),
    (Quantile([0.1, 0.5, 0.9]), "real"),
    (rboost.Objective(lambda y, raw: np.exp(raw) - y * raw, link="log"), "positive"),
]
TWO_LINKS = rboost.Objective(
    lambda y, raw: raw[:, 1] + 0.5 * ((y - raw[:, 0]) / np.exp(raw[:, 1])) ** 2,
    link=["identity", "log"],
    n_outputs=2,
)


def fit(X, y, base_margin=None, **params):
    model = rboost.Booster(**{"n_estimators": 5, "max_depth": 4, "learning_rate": 0.3} | params)
    return model.fit(X, y, base_margin=base_margin)


@pytest.fixture(params=["json", "ubj"])
def in_xgboost(request, tmp_path):
    def convert(model):
        model.to_xgboost(path := tmp_path / f"model.{request.param}")
        return xgboost.Booster({"nthread": 1}, model_file=path)

    return convert


@pytest.fixture
def check_onnx(tmp_path):
    def check(model, rows, same_rows=None):
        model.to_onnx(path := tmp_path / "model.onnx")
        onnx.checker.check_model(path, full_check=True)
        session = onnxruntime.InferenceSession(path)
        for found, raw in zip(session.run(None, {"X": rows}), (False, True), strict=True):
            expected = model.predict(rows if same_rows is None else same_rows, raw=raw)
            assert_allclose(found, expected, rtol=1e-12, atol=1e-13, strict=True)
        return session

    return check


@pytest.mark.parametrize(("objective", "kind"), CASES)
def test_xgboost_predicts_alike(objective, kind, in_xgboost):
    if XGBOOST_VERSION < (2, 0) and "quantile" in str(objective).lower():
        pytest.skip("XGBoost has quantiles from 2.0")
    model = fit(X, labels_for(kind, SIGNAL), objective=objective)
    # Earlier versions of XGBoost do not sort quantiles.
    is_raw = isinstance(objective, Quantile) and XGBOOST_VERSION < (3, 4)
    peer, expected = in_xgboost(model), model.predict(X, raw=is_raw)
    assert_close32(peer.predict(xgboost.DMatrix(X)), expected)
    assert_close32(
        np.concatenate([peer.inplace_predict(row[None]) for row in X[:30]]), expected[:30]
    )


def test_xgboost_agrees_at_thresholds_and_on_explanations(in_xgboost):
    model = fit(X, SIGNAL, tree_method="exact")
    peer = in_xgboost(model)
    rows = around(splits_of(model), X).astype(np.float32)
    rows = np.vstack([rows, np.nextafter(rows, np.inf), np.nextafter(rows, -np.inf)])
    assert np.array_equal(peer.predict(xgboost.DMatrix(rows), pred_leaf=True), model.apply(rows))
    assert_close32(peer.predict(xgboost.DMatrix(X), pred_contribs=True), model.shap_values(X))


def test_xgboost_keeps_the_start_under_a_base_margin(in_xgboost):
    margin = np.linspace(-3, -1, len(X))
    model = fit(X, labels_for("positive", SIGNAL), margin, objective="poisson")
    found = in_xgboost(model).predict(xgboost.DMatrix(X, base_margin=margin))
    assert_close32(found, model.predict(X, base_margin=margin))


def test_a_model_without_rounds(in_xgboost, check_onnx):
    model = fit(X, labels_for("classes", SIGNAL), objective="softmax", n_estimators=0)
    assert_close32(in_xgboost(model).inplace_predict(X), model.predict(X))
    check_onnx(model, X)


@pytest.mark.skipif(XGBOOST_VERSION < (3, 1), reason="earlier versions hold no level names")
def test_xgboost_matches_levels_by_name(in_xgboost, tmp_path):
    table, y = frame()
    if XGBOOST_VERSION >= (3, 4):
        table["town"] = table["town"].cat.rename_categories({"bath": "éze", "ely": "münchen"})
    model = fit(table, y + 5 * table["town"].isna())
    table.loc[:10, "town"] = "unused"
    peer, expected = in_xgboost(model), model.predict(table)
    assert_close32(peer.predict(xgboost.DMatrix(table, enable_categorical=True)), expected)
    assert_close32([peer.inplace_predict(table[at : at + 1])[0] for at in range(20)], expected[:20])
    model.to_xgboost(tmp_path / "again.json")
    assert_close32(rboost.Booster.from_xgboost(tmp_path / "again.json").predict(table), expected)


def test_numbers_marked_as_categories_are_their_own_codes(in_xgboost, check_onnx):
    table, y = frame()
    codes = as_codes(table) * [1, 11, 1] + [0, 3, 0]
    model = fit(codes, y, categorical_features=[1, 2])
    codes[:20, 1] = np.resize([0, 4, 500], 20)
    assert_close32(in_xgboost(model).inplace_predict(codes), model.predict(codes))
    codes[:4, 1] = [3.5, -1, np.inf, 14.25]
    check_onnx(model, codes)

    table["size"] = table["size"].astype(int)
    for columns in (
        ["age", "size"],
        ["age", "town", "size"][: 3 if XGBOOST_VERSION >= (3, 1) else 0],
    ):
        if columns:
            model = fit(table[columns], y, categorical_features=["size"])
            data = xgboost.DMatrix(table[columns], enable_categorical=True)
            assert_close32(in_xgboost(model).predict(data), model.predict(table[columns]))


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (1 + 1e-12 * np.arange(100), np.arange(100.0)),
        (1 + 2.0**-52 * np.arange(100), np.arange(100.0)),
        (1.7e9 + np.arange(100), np.arange(100) >= 50),
        (1e200 * np.arange(100), np.arange(100) >= 50),
    ],
)
def test_says_when_float32_is_too_coarse(x, y, in_xgboost, check_onnx):
    model = fit(x[:, None], y)
    with pytest.warns(UserWarning, match="float32.*feature 0"):
        in_xgboost(model)
    check_onnx(model, x[:, None])


@pytest.mark.parametrize(
    "convert",
    [lambda X: X.round(1), lambda X: X.round(1).astype("f4"), lambda X: (1e9 * X).astype("f4")],
)
def test_ordinary_values_keep_their_sides_without_a_warning(convert, in_xgboost):
    model = fit(convert(X), SIGNAL, tree_method="exact", n_estimators=30)
    unseen = convert(numeric(2000, seed=1)[0])
    assert_close32(in_xgboost(model).inplace_predict(unseen), model.predict(unseen))


def test_names_stay_text(in_xgboost):
    names = ['{"k": 1}', "größe", "$x$", "a\nb", "c\\d"]
    assert in_xgboost(fit(pd.DataFrame(X, columns=names), SIGNAL)).feature_names == names


@pytest.mark.parametrize(
    ("table", "params", "message"),
    [
        (pd.DataFrame({"a[0]": SIGNAL}), {}, r"forbids.*a\[0\]"),
        (pd.DataFrame({"a\x01": SIGNAL}), {}, "JSON cannot hold"),
        (pd.DataFrame({"a": pd.Categorical(SIGNAL > 0)}), {}, "all text or all integers"),
        (np.sign(SIGNAL)[:, None], {"categorical_features": [0]}, "whole numbers from 0"),
        (X, {"objective": TWO_LINKS}, "no objective with the link"),
        (X, {"base_score": 1e60}, "past the range"),
    ],
)
def test_refuses_what_xgboost_cannot_hold(table, params, message, tmp_path):
    (path := tmp_path / "model.json").write_text("old")
    with pytest.raises(ValueError, match=message):
        fit(table, SIGNAL, **params).to_xgboost(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("objective", "kind"), [*CASES, (TWO_LINKS, "real"), ("squared_log_error", "positive")]
)
def test_onnx_predicts_alike(objective, kind, check_onnx):
    model = fit(X, labels_for(kind, SIGNAL), objective=objective)
    extremes = {(at, value) for at in range(5) for value in (np.nan, np.inf, -np.inf)}
    check_onnx(model, around(splits_of(model) | extremes, X))


@pytest.mark.parametrize("method", ["to_xgboost", "to_onnx"])
def test_refuses_integer_levels_that_the_format_would_change(method, tmp_path):
    table = pd.DataFrame({"id": pd.Categorical(np.array([2**63 + 1, 2**63 + 2] * 5, np.uint64))})
    model = rboost.Booster(n_estimators=1).fit(table, [0, 1] * 5)
    with pytest.raises(ValueError, match="convert them to text"):
        getattr(model, method)(tmp_path / "model")


def test_onnx_takes_text_levels_by_position(check_onnx):
    table, y = frame()
    model = fit(table, y)
    names = sorted(table["town"].cat.categories)
    rows = as_codes(table.assign(town=table["town"].cat.reorder_categories(names)))
    rows[:, 2] = table["size"]
    described = check_onnx(model, rows, table).get_modelmeta().custom_metadata_map
    assert json.loads(described["levels"])["1"] == names


@pytest.mark.parametrize(
    "params", [{"zero_as_missing": True}, {"reg_sqrt": True}, {"objective": "xentlambda"}], ids=str
)
def test_onnx_of_an_imported_model(params, check_onnx, tmp_path):
    table, y = frame()
    codes = as_codes(table)
    codes[::5, 0] = 0
    data = lightgbm.Dataset(codes, y > 0, categorical_feature=[1, 2])
    settings = {"verbose": -1, "num_threads": 1, "min_data_per_group": 5}
    lightgbm.train(settings | params, data, 5).save_model(tmp_path / "model.txt")
    codes[:20, 1] = np.resize([900, 2.5, -2, -0.5], 20)
    check_onnx(rboost.Booster.from_lightgbm(tmp_path / "model.txt"), codes)


@pytest.mark.parametrize("marked", [np.array([0]), np.array([0, 2]), pd.Index([0, 2])], ids=str)
def test_marked_columns_may_be_listed_in_any_container(marked, in_xgboost):
    table, y = frame()
    codes = (as_codes(table) * [1, 11, 1] + [0, 3, 0])[:, [1, 0, 2]]
    model = fit(codes, y, categorical_features=marked)
    assert_close32(in_xgboost(model).inplace_predict(codes), model.predict(codes))


@pytest.mark.parametrize("step", ["D", "h"])
def test_a_date_on_a_threshold_keeps_its_side_in_xgboost(step, tmp_path):
    times = pd.DataFrame({"when": pd.date_range("2024-01-01", periods=80, freq=step, unit="us")})
    model = rboost.Booster(n_estimators=1, max_depth=None, reg_lambda=0)
    model.fit(times[::2], np.arange(40)).to_xgboost(tmp_path / "model.json")
    loaded = xgboost.Booster(model_file=tmp_path / "model.json")
    assert_close32(loaded.inplace_predict(times.astype("int64")), model.predict(times))
