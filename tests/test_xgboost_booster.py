"""The `Booster` and `DMatrix` of `rboost.xgboost`, against the real ones."""

import copy
import json
import pickle
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file

import rboost.xgboost as xgb
from peer_data import as_codes, assert_close32, frame, labels_for, numeric, with_zeros

X, SIGNAL = numeric()
TABLE, TABLE_SIGNAL = frame()


def twins(params, data):
    """One model in the real XGBoost's Booster and in ours."""
    theirs = xgboost.train({"max_depth": 3, "nthread": 1} | params, data, 4)
    return xgb.Booster(model_file=theirs.save_raw()), theirs


@pytest.mark.parametrize(
    ("params", "kind"),
    [
        ({"objective": "binary:logistic"}, "binary"),
        ({"objective": "multi:softmax", "num_class": 4, "num_parallel_tree": 2}, "classes"),
    ],
)
@pytest.mark.parametrize("strict_shape", [False, True])
def test_every_flag_of_predict(params, kind, strict_shape):
    ours, theirs = twins(params, xgboost.DMatrix(X, labels_for(kind, SIGNAL)))
    flags = ["training", "output_margin", "pred_leaf", "pred_contribs", "pred_interactions"]
    margin = theirs.inplace_predict(X, predict_type="margin") / 2
    for options in (
        *({flag: True} for flag in flags),
        {"iteration_range": (0, 2)},
        {"iteration_range": (1, 3), "output_margin": True},
    ):
        for base_margin in None, margin:
            found, expected = (
                model.predict(
                    lib.DMatrix(X, base_margin=base_margin), strict_shape=strict_shape, **options
                )
                for lib, model in ((xgb, ours), (xgboost, theirs))
            )
            assert_close32(found, expected)
    options = {"predict_type": "margin", "missing": X[0, 4], "base_margin": margin}
    assert_close32(ours.inplace_predict(X, **options), theirs.inplace_predict(X, **options))


def test_slices():
    ours, theirs = twins({}, xgboost.DMatrix(X, SIGNAL))
    for rounds in 2, slice(1, 3), slice(0, 4, 2), slice(None, 3):
        assert_close32(ours[rounds].inplace_predict(X), theirs[rounds].inplace_predict(X))
    assert [part.num_boosted_rounds() for part in ours] == [1] * 4
    for rounds in 4, slice(0, 9):
        with pytest.raises(IndexError):
            ours[rounds]


def test_reports(tmp_path):
    ours, theirs = twins({}, xgboost.DMatrix(TABLE, TABLE_SIGNAL, enable_categorical=True))
    for kind in "weight", "gain", "cover", "total_gain", "total_cover":
        expected = theirs.get_score(importance_type=kind)
        assert ours.get_score(importance_type=kind) == pytest.approx(expected, rel=1e-5)
    assert ours.get_dump(with_stats=True) == theirs.get_dump(with_stats=True)

    def rounded(model):
        model.dump_model(tmp_path / "dump.json", with_stats=True, dump_format="json")
        return json.loads((tmp_path / "dump.json").read_text(), parse_float=np.float32)

    assert rounded(ours) == rounded(theirs)
    edges = (re.findall(r"\d+ -> \d+", m.get_dump(dump_format="dot")[0]) for m in (ours, theirs))
    assert sorted(next(edges)) == sorted(next(edges)) != []
    (names := tmp_path / "names.txt").write_text("0 years q\n1 place c\n2 size c\n")
    assert set(re.findall(r"\[(\w+)", "".join(ours.get_dump(names)))) == {"years", "place", "size"}


@pytest.mark.parametrize("name", ["model.json", "model.ubj", "0001.model"])
def test_files_and_copies_predict_the_same(name, tmp_path):
    data = xgb.DMatrix(TABLE, TABLE_SIGNAL > 0)
    model = xgb.train({"objective": "binary:logistic"}, data, 5)
    model.set_attr(note="größe")
    model.save_model(tmp_path / name)
    loaded = xgb.Booster({"nthread": 2})
    loaded.load_model(tmp_path / name)
    expected = model.predict(data)
    for twin in loaded, pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        assert_array_equal(twin.predict(data), expected)
        assert twin.attributes() == {"note": "größe"}
    real = xgboost.Booster(model_file=bytearray((tmp_path / name).read_bytes()))
    assert_close32(real.inplace_predict(TABLE), expected)
    assert_close32(model.to_rboost().predict(TABLE), expected)


def test_categories_are_matched_by_name_or_given_as_codes():
    model = xgb.train({}, xgb.DMatrix(TABLE, TABLE_SIGNAL), 20)
    expected = model.inplace_predict(TABLE)
    assert np.std(expected - TABLE_SIGNAL) < 0.1
    reordered = TABLE.assign(town=TABLE["town"].astype(object).astype("category"))
    assert_array_equal(model.predict(xgb.DMatrix(reordered)), expected)
    assert_array_equal(model.inplace_predict(as_codes(TABLE)), expected)
    with pytest.raises(TypeError, match="levels such as '30'"):
        model.inplace_predict(TABLE.assign(size=TABLE["size"].cat.rename_categories(str)))
    coded = xgb.DMatrix(as_codes(TABLE), TABLE_SIGNAL, feature_types=["q", "c", "c"])
    nameless = xgb.train({}, coded, 20)
    assert_allclose(nameless.predict(coded), expected, atol=1e-6)
    assert_array_equal(nameless.inplace_predict(TABLE), nameless.predict(coded))
    with pytest.raises(TypeError, match="no names for its levels"):
        nameless.inplace_predict(TABLE.astype({"town": object}))


@pytest.mark.parametrize("levels", [[0.5, 2.0], [True, False], [1, "a"]])
def test_levels_that_no_file_can_name_are_refused(levels):
    with pytest.raises(ValueError, match="all text or all integers"):
        xgb.DMatrix(pd.DataFrame({"kind": pd.Categorical(levels)}))


def test_columns_with_several_levels_of_names():
    table = pd.DataFrame(X[:, :2], columns=pd.MultiIndex.from_tuples([("a", 1), ("b", "")]))
    assert xgb.DMatrix(table).feature_names == xgboost.DMatrix(table).feature_names


def test_text_and_binary_files(tmp_path):
    rows, y = with_zeros(np.nan_to_num(X)), SIGNAL.round(2)
    dump_svmlight_file(rows, y, str(tmp_path / "a.txt"), query_id=np.arange(len(y)) // 30)
    np.savetxt(tmp_path / "a.csv", np.column_stack([X[:, 3], y, X[:, 4]]), delimiter=",")
    for matrix, values in (
        (xgb.DMatrix(f"{tmp_path}/a.csv?format=csv&label_column=1"), X[:, 3:]),
        (xgb.DMatrix(f"{tmp_path}/a.txt?format=libsvm"), rows.toarray()),
    ):
        matrix.save_binary(tmp_path / "a.buffer")
        again = xgb.DMatrix(tmp_path / "a.buffer")
        assert_array_equal(again.get_data().toarray(), values.astype(np.float32))
        assert_array_equal(again.get_label(), y.astype(np.float32))
    assert again.get_group().tolist() == [30] * 10
    with pytest.raises(ValueError, match="format=libsvm"):
        xgb.DMatrix(tmp_path / "a.txt")


def test_a_csv_file_is_read_rightly_or_refused(tmp_path):
    def read(text):
        (tmp_path / "a.csv").write_bytes(text.encode())
        return xgb.DMatrix(f"{tmp_path}/a.csv?format=csv&label_column=0")

    matrix = read('\ufeff1,"2.5",,nan\r\n"0",NA, -3,4e1\r\n')
    assert matrix.get_label().tolist() == [1, 0]
    assert matrix.get_data().toarray().tolist() == [[2.5, 0, 0], [0, -3, 40]]
    assert matrix.num_nonmissing() == 3
    for text in ("y,x\n1,2\n", "1;2\n", "1,(2)\n", "1,north\n", "1,#REF!\n"):
        with pytest.raises(ValueError, match=r"could not convert string .* at row 0"):
            read(text)


def test_a_matrix_reports_what_the_real_one_does():
    def script(lib):
        table = pd.DataFrame(X, columns=list("abcde")).assign(e=np.arange(len(X)))
        label, weight = pd.DataFrame(SIGNAL), np.abs(SIGNAL)[:, None]
        part = lib.DMatrix(table, label=label, weight=weight).slice([5, 1, 7])
        fields = [part.get_label(), part.get_weight(), part.get_base_margin(), part.get_group()]
        counts = [part.num_row(), part.num_col(), part.num_nonmissing()]
        return [field.tolist() for field in fields], counts, part.feature_names, part.feature_types

    assert script(xgb) == script(xgboost)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    "pairs",
    [
        [("eta", 0.1), ("learning_rate", 0.5)],
        [("lambda", 0.1), ("reg_lambda", 50)],
        [("alpha", 20), ("reg_alpha", 0)],
        [("gamma", 0), ("min_split_loss", 50)],
    ],
    ids=str,
)
def test_a_parameter_given_under_both_its_names(pairs, step):
    def script(lib):
        params = {"tree_method": "exact", "max_depth": 2, "nthread": 1} | dict(pairs[::step])
        return lib.train(params, data := lib.DMatrix(X, SIGNAL), 2).predict(data)

    assert_close32(script(xgb), script(xgboost))


def test_a_metric_follows_a_change_of_its_setting():
    model = xgb.train({"eval_metric": "mphe"}, data := xgb.DMatrix(X, SIGNAL), 2)
    for slope in (1, 3):
        model.set_param("huber_slope", slope)
        expected = slope**2 * (np.hypot(1, (model.predict(data) - SIGNAL) / slope) - 1).mean()
        assert float(model.eval(data).split(":")[1]) == pytest.approx(expected, rel=1e-5)


def test_clear_errors():
    model = xgb.train({}, data := xgb.DMatrix(TABLE, TABLE_SIGNAL), 2)
    for call, message in [
        (lambda: model.predict(X), "expected a DMatrix"),
        (lambda: model.predict(xgb.DMatrix(TABLE[["size", "town", "age"]])), "names mismatch"),
        (lambda: model.inplace_predict(X), "expecting 3 features"),
        (lambda: model.predict(data, iteration_range=(0, 3)), "not within 2 rounds"),
        (lambda: model.boost(data, 2, np.ones(5), np.ones(5)), r"shape \(400, 1\)"),
        (lambda: xgb.Booster().predict(data), "no model yet"),
        (lambda: xgb.DMatrix(X, SIGNAL[:7]), "300 rows, but label has 7"),
        (lambda: xgb.DMatrix(np.broadcast_to(0.0, (2**31, 2**10))), "rows, which is past"),
        (lambda: xgb.DMatrix(np.broadcast_to(0.0, (2**16, 2**25))), "limit of 16777216 columns"),
        (lambda: data.slice(TABLE_SIGNAL > 0), "by row numbers"),
        (lambda: xgb.DMatrix(X, qid=-np.arange(300)), "sorted"),
        (lambda: xgb.DMatrix(X, feature_weights=np.ones(5)), "does not support"),
        (lambda: xgb.DMatrix(TABLE, enable_categorical=False), "enable_categorical"),
        (lambda: xgb.train({}, xgb.DMatrix(X)), "lacks label"),
        (lambda: xgb.train({}, data, early_stopping_rounds=2), "validation dataset"),
        (lambda: xgb.train({"objective": "multi:softmax"}, data), "num_class"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_plots():
    plt.switch_backend("agg")
    model = xgb.train({"max_depth": 2}, xgb.DMatrix(TABLE, TABLE_SIGNAL), 4)
    ax = xgb.plot_importance(model, importance_type="gain", max_num_features=2)
    scores = sorted(model.get_score(importance_type="gain").items(), key=lambda item: item[1])
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert [*zip(names, (bar.get_width() for bar in ax.patches), strict=True)] == scores[-2:]
    assert any("town" in text.get_text() for text in xgb.plot_tree(model, num_trees=0).texts)
    plt.close("all")
