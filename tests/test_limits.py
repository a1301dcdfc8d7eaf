"""Sizes past the limits, files built to be costly, and very deep trees."""

import copy
import json
import pickle
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

import rboost
import rboost.xgboost
from rboost import _core
from scripts import on_linux, run_script

matplotlib.use("agg")

TOO_LARGE = {
    "Booster().fit(zeros(2**31, 1), zeros(2**31))": "2147483648 rows",
    "Booster().fit(csc_array((2**31, 1)), zeros(2**31))": "2147483648 rows",
    "RBoostClassifier().fit(zeros(2**31, 1), zeros(2**31))": "2147483648 rows",
    "cv(Booster(), zeros(2**31, 1), zeros(2**31))": "2147483648 rows",
    "Booster().fit(zeros(1000, 2**24 + 1), zeros(1000))": "16777216",
    "Booster().fit(csr_array((9, 2**40)), zeros(9))": "16777216",
    "Booster(max_bin=65537).fit(X, X[:, 0])": "65536",
    "Booster(objective='softmax').fit(X[:2], [0, 10**9])": "9999",
    "Booster(objective=objectives.Softmax(10**12)).fit(X[:2], [0, 1])": "10000",
    "RBoostClassifier().fit(X, np.arange(len(X)))": "10000",
    "Booster().fit(X[:9], zeros(9, 10**8))": "10000",
    "Booster().fit(zeros(10**6, 1), zeros(10**6, 10**4))": "2147483648",
    "Booster(objective='softmax').fit(zeros(10**6, 1), np.arange(10**6) % 10**4)": "2147483648",
    "Booster(objective=Objective(max, n_outputs=10**4)).fit(zeros(10**6, 1), zeros(10**6))": (
        "2147483648"
    ),
}


def outcomes(calls, seconds):
    """Run each call with 500 MB to spare and little processor time, and return what it says."""
    script = f"""
        from scipy.sparse import csc_array, csr_array
        from rboost import *
        from rboost import RBoostClassifier
        def zeros(*shape):
            return np.broadcast_to(np.float16(0), shape)
        fit()
        allow_megabytes(500)
        for call in {list(calls)!r}:
            began = os.times().user
            try:
                print(eval(call))
            except ValueError as error:
                print(error)
            assert os.times().user - began < {seconds}, call
    """
    return run_script(script).splitlines()


@on_linux
def test_a_fit_is_refused_at_once_past_a_limit_and_not_before():
    widest = "Booster(n_estimators=1).fit(csr_array((9, 2**24)), zeros(9))"
    cases = TOO_LARGE | {widest: "fitted: 1 round, 16777216 features"}
    for said, expected in zip(outcomes(cases, 1), cases.values(), strict=True):
        assert expected in said


def test_the_docs_state_the_limits():
    text = (Path(__file__).parents[1] / "docs" / "data.md").read_text(encoding="utf-8")
    for limit in _core.MAX_ROWS, _core.MAX_FEATURES, _core.MAX_OUTPUTS, _core.MAX_SCORES:
        assert f"| {limit:,} |" in text


def xgboost_file(n_splits, codes_of, width=1, **changes):
    """A chain of categorical splits on feature 0, each with a leaf on its right."""
    sets, n_nodes = [codes_of(split) for split in range(n_splits)], 2 * n_splits + 1
    is_split = np.isin(np.arange(n_nodes), [0, *range(1, n_nodes - 2, 2)])
    left = np.where(is_split, 2 * is_split.cumsum() - 1, -1)
    sizes = np.array([len(codes) for codes in sets])
    tree = {
        "left_children": left,
        "right_children": np.where(is_split, left + 1, -1),
        "split_indices": [0] * n_nodes,
        "split_conditions": np.arange(n_nodes) + 0.0,
        "split_type": is_split + 0,
        "default_left": [0] * n_nodes,
        "base_weights": [0] * (n_nodes * width),
        "categories": [code for codes in sets for code in codes],
        "categories_nodes": np.flatnonzero(is_split),
        "categories_segments": sizes.cumsum() - sizes,
        "categories_sizes": sizes,
        "tree_param": {"size_leaf_vector": width},
    }
    model = {"trees": [tree | changes], "tree_info": [0], "iteration_indptr": [0, 1]}
    learner = {
        "attributes": {},
        "objective": {"name": "reg:squarederror"},
        "learner_model_param": {"num_class": width, "num_feature": 1, "base_score": "0"},
        "gradient_booster": {
            "name": "gbtree",
            "model": model | {"gbtree_model_param": {"num_trees": 1}},
        },
    }
    return {"learner": learner, "version": [3, 4, 0]}


def write(path, document):
    path.write_text(json.dumps(document, default=np.ndarray.tolist))
    return path


def test_splits_among_thousands_of_codes_send_each_its_way(tmp_path):
    path = write(tmp_path / "model.json", xgboost_file(3, lambda at: range(at, 6000, 6)))
    model = rboost.Booster.from_xgboost(path)
    assert max(map(len, model.trees_[0].categories.values())) == 1000
    X = np.array([[6], [5995], [2], [3], [10**6], [np.nan]])
    assert model.predict(X).tolist() == [2, 4, 6, 5, 5, 2]
    model.to_xgboost(path)
    assert_array_equal(xgboost.Booster(model_file=path).inplace_predict(X), model.predict(X))


@on_linux
def test_a_small_file_costs_little(tmp_path):
    many_features = xgboost_file(1, lambda _: [0])
    many_features["learner"]["feature_types"] = ["c"] * 20_000
    many_features["learner"]["learner_model_param"]["num_feature"] = 20_000
    overlapping = {
        "categories_segments": [0] * 2000,
        "categories_sizes": [10**5, 100 - 10**5] * 1000,
    }
    one_leaf = {"leaf_weights": [0] * 10**4, "tree_param": {"size_leaf_vector": 10**4}}
    files = {
        "fitted: 1 round, 1 feature": xgboost_file(4000, lambda at: range(5 * at, 5 * at + 5)),
        "20000 features": many_features,
        "disagree": xgboost_file(2000, lambda _: range(50), **overlapping),
        "list of numbers": xgboost_file(10**4, lambda _: [0], split_type=[[1]] * 20_001),
        "too large to repeat": xgboost_file(2, lambda at: range(at, 50_000, 2), width=10**4),
        "lacks values": xgboost_file(5000, lambda _: [0], **one_leaf),
    }
    paths = [write(tmp_path / f"{at}.json", document) for at, document in enumerate(files.values())]
    calls = [f"Booster.from_xgboost({str(path)!r})" for path in paths]
    for said, expected in zip(outcomes(calls, 4), files, strict=True):
        assert expected in said


DEPTH = 3000
X_CHAIN, Y_CHAIN = np.arange(DEPTH + 1.0)[:, None], np.arange(DEPTH + 1) % 2


def fit_chain(**params):
    """With alternating labels, each split parts one row from the rest."""
    fixed = {"n_estimators": 1, "learning_rate": 1, "reg_lambda": 0, "max_bin": 65_536}
    return rboost.Booster(max_depth=None, **fixed, **params).fit(X_CHAIN, Y_CHAIN)


@pytest.fixture(scope="module")
def chain():
    return fit_chain()


@pytest.mark.parametrize("max_leaves", [None, DEPTH + 1])
def test_a_very_deep_tree_grows(tree_method, max_leaves):
    policy = "depthwise" if max_leaves is None else "lossguide"
    model = fit_chain(tree_method=tree_method, grow_policy=policy, max_leaves=max_leaves)
    assert model.trees_to_dataframe()["depth"].max() == DEPTH
    assert_allclose(model.predict(X_CHAIN), Y_CHAIN, atol=1e-6)


def test_a_very_deep_tree_is_stored_and_exchanged(chain, tmp_path):
    chain.save(tmp_path / "own.json")
    chain.to_xgboost(tmp_path / "model.ubj")
    chain.to_onnx(tmp_path / "model.onnx")
    for twin in (
        rboost.Booster.load(tmp_path / "own.json"),
        rboost.Booster.from_xgboost(tmp_path / "model.ubj"),
        pickle.loads(pickle.dumps(chain)),
        copy.deepcopy(chain),
    ):
        assert_allclose(twin.predict(X_CHAIN), Y_CHAIN, atol=1e-6)
    booster = rboost.xgboost.Booster(model_file=tmp_path / "model.ubj")
    for form in "text", "json", "dot":
        assert booster.get_dump(dump_format=form)[0].count("leaf") == DEPTH + 1


def test_a_very_deep_tree_comes_from_lightgbm(tmp_path):
    splits = np.arange(DEPTH)
    fields = {
        "num_leaves": [DEPTH + 1],
        "leaf_value": Y_CHAIN,
        "threshold": splits + 0.5,
        "left_child": ~splits,
        "right_child": [*splits[1:], ~DEPTH],
        "leaf_count": np.ones(DEPTH + 1, int),
        "internal_count": DEPTH + 1 - splits,
    } | dict.fromkeys(["split_feature", "split_gain", "decision_type"], 0 * splits)
    header = "num_tree_per_iteration=1\nmax_feature_idx=0\nfeature_names=x\nfeature_infos=[0:1]"
    tree = "\n".join(f"{key}={' '.join(map(str, values))}" for key, values in fields.items())
    (path := tmp_path / "model.txt").write_text(f"tree\n{header}\nTree=0\n{tree}\nend of trees\n")
    assert_array_equal(rboost.Booster.from_lightgbm(path).predict(X_CHAIN), Y_CHAIN)


def test_a_very_deep_tree_is_shown(chain):
    assert chain.dump().count("leaf") == DEPTH + 1
    ax = rboost.plot.tree(chain, max_depth=2)
    assert f"{DEPTH - 1} more leaves" in [text.get_text() for text in ax.texts]
    matplotlib.pyplot.close(ax.figure)
    with pytest.raises(ValueError, match="too deep to draw"):
        rboost.plot.tree(chain, max_depth=200)
