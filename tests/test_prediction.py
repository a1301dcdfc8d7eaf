"""Predictions and leaves, bit for bit against a plain walk."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import rboost
from handmade import leaf_tree, leaves_of, load, random_rows, random_tree, split

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "frame": pd.DataFrame,
    "sparse": sparse.csr_array,
}


def stages(trees, X, start):
    scores = np.zeros((len(X), 1)) + start
    for tree in trees:
        scores[:, tree["output"]] += np.take(tree["value"], leaves_of(tree, X))
        yield scores.copy() if scores.shape[1] > 1 else scores[:, 0].copy()


def assert_walks_alike(trees, X):
    model = load(trees, X.shape[1])
    assert_array_equal(model.predict(X), list(stages(trees, X, 0.25))[-1])
    assert_array_equal(model.apply(X).T, [leaves_of(tree, X) for tree in trees])


@pytest.mark.parametrize("n_rows", [0, 1, 5, 70, 128, 129, 256, 257, 513, 1700])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_random_trees_match_a_plain_walk(layout, n_rows):
    random = np.random.default_rng(n_rows)
    sizes = [0, 1, 2, 3, 15, 16, 63, 300] * 2
    trees = [random_tree(random, size, [0, 1, 3, 4, 700], size % 2) for size in sizes]
    X, margin = np.zeros((n_rows, 702)), random.normal(size=(n_rows, 2))
    X[:, [0, 1, 2, 3, 4, 700, 701]] = random_rows(random, n_rows, 7)
    model, table = load(trees, 702, [0.5, -1]), LAYOUTS[layout](X)
    expected = list(stages(trees, X, margin + np.array([0.5, -1])))
    assert_array_equal(model.predict(table, base_margin=margin), expected[-1])
    assert_array_equal(model.predict(table, base_margin=margin, n_rounds=6), expected[5])
    assert_array_equal(list(model.staged_predict(table, base_margin=margin)), expected)
    assert_array_equal(model.apply(table).T, [leaves_of(tree, X) for tree in trees])


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int32", "int64"])
def test_values_are_compared_in_their_own_precision(dtype):
    random = np.random.default_rng(0)
    trees = [random_tree(random, 50, range(3)) for _ in range(10)]
    X = np.abs(random.normal(1, size=(1024, 3))).round(3).astype(dtype)
    assert_walks_alike(trees, X)
    assert_walks_alike(trees, X[:3])


@pytest.mark.parametrize("n_leaves", [16_383, 16_384, 70_000])
def test_the_largest_lopsided_trees(n_leaves):
    """The first is the largest that is swept."""
    tree, node = leaf_tree(), 0
    for level in range(1, n_leaves):
        _, node = split(tree, node, 0, level, values=(level - 1, level))
    model, X = load([tree], 1), np.linspace(0, n_leaves - 1, 200, dtype=int)[:, None]
    assert_array_equal(model.predict(X), X[:, 0] + 0.25)
    assert_array_equal(model.predict(X[-1:]), [n_leaves - 0.75])
    assert_array_equal(model.apply(X)[:, 0], np.minimum(2 * X[:, 0] + 1, 2 * n_leaves - 2))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("n_columns", [7, 8, 9, 15, 16, 17, 45])
def test_any_columns_of_an_array_may_be_in_use(n_columns, dtype):
    random = np.random.default_rng(n_columns)
    X = random_rows(random, 1100, n_columns).astype(dtype)
    for count in (1, n_columns // 2, n_columns):
        features = random.choice(n_columns, count, replace=False)
        trees = [random_tree(random, 30, features) for _ in range(8)]
        assert_walks_alike(trees, X)
        assert_walks_alike(trees, X[:5])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("n_cuts", [6, 400])
@pytest.mark.parametrize(
    "spread",
    [
        np.positive,
        np.exp,
        lambda x: np.sinh(100 * x),
        lambda x: 1e18 + 1e5 * x,
        lambda x: 1e-45 * x,
    ],
)
def test_values_beside_thresholds_of_any_spread(spread, n_cuts, dtype):
    """No value is missing, either, which a sweep takes advantage of."""
    random = np.random.default_rng(0)
    cuts = spread(np.linspace(-2, 2, n_cuts) + random.normal(0, 0.01, n_cuts))
    trees = [leaf_tree() for _ in cuts]
    for tree, cut in zip(trees, cuts, strict=True):
        split(tree, 0, 0, cut, missing_left=random.random() < 0.5, values=random.normal(size=2))
    with np.errstate(over="ignore"):
        near = np.r_[cuts, -np.inf, np.inf, 0].astype(dtype)
    X = np.r_[near, np.nextafter(near, -np.inf), np.nextafter(near, np.inf)]
    assert_walks_alike(trees * (400 // n_cuts), np.resize(X, (1536, 1)))


def test_sparse_rows_take_no_time_over_absent_columns():
    width, tree = 1 << 24, leaf_tree()
    split(tree, 0, width - 1, 0.5, values=(1, 2))
    rows = np.arange(0, 100_000, 2)
    X = sparse.csr_array((np.ones(len(rows)), (rows, rows * 0 + width - 1)), (100_000, width))
    assert_array_equal(load([tree], width).predict(X), [2.25, 1.25] * len(rows))


@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("n_rows", [1, 5])
def test_the_path_for_a_few_rows_agrees_or_declines(n_outputs, n_rows):
    random = np.random.default_rng(0)
    trees = [random_tree(random, 20, range(4), index % n_outputs) for index in range(70)]
    model, X = load(trees, 4, range(n_outputs)), random_rows(random, 20, 4)
    expected = model.predict(X, n_rounds=model.n_rounds_)
    model.predict(X[:n_rows])  # Preparing the trees is not brief.

    def predict(rows):
        return model._fitted.model.predict_brief(rows, False, 2, int)

    parts = [predict(rows) for rows in np.split(X, len(X) // n_rows)]
    assert_array_equal(np.concatenate(parts), expected, strict=True)
    many = np.tile(X, (20_000, 1))
    for other in (many, X[:0], X[0], X[:1, :3], X[:1].astype(">f8"), X[:1].astype(object)):
        assert predict(other) is None


def test_an_absurd_result_is_refused():
    X = np.broadcast_to(np.float32(0), (1 << 50, 1))
    for method in (rboost.Booster.predict, rboost.Booster.apply):
        with pytest.raises(MemoryError):
            method(load([leaf_tree()], 1), X)


def assert_interrupted(call, X):
    timer = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    start = time.perf_counter()
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        list(call(X))
    assert time.perf_counter() - start < 1.1


@pytest.mark.parametrize("method", ["predict", "staged_predict", "apply", "shap_values"])
def test_ctrl_c_interrupts(method):
    tree, node = leaf_tree(), 0
    for level in range(20_000):
        _, node = split(tree, node, 0, -1, values=(0, level))
    model = load([tree], 1)
    assert_interrupted(getattr(model, method), np.broadcast_to(1.0, (1 << 18, 1)))
    assert_array_equal(model.predict(np.ones((1, 1))), [19_999.25])


def test_ctrl_c_interrupts_the_preparation_for_one_row():
    """A path of so many features needs a quadrature rule that takes seconds to find."""
    tree, node = leaf_tree(), 0
    for feature in range(30_000):
        _, node = split(tree, node, feature, 0.5)
    assert_interrupted(load([tree], 30_000).shap_values, np.ones((1, 30_000)))


@pytest.mark.parametrize("level", ["scalar", "avx2"])
def test_every_instruction_set_gives_the_same_bits(level, tmp_path):
    random = np.random.default_rng(0)
    model = load([random_tree(random, 10 * size, range(5)) for size in range(12)], 5)
    X = random_rows(random, 1000, 5)
    model.save(tmp_path / "model.json")
    np.save(tmp_path / "X.npy", X)
    script = (
        "import numpy as np, rboost; m, X = rboost.Booster.load('model.json'), np.load('X.npy');"
        "np.savez('out.npz', m.predict(X), m.shap_interactions(X), m.predict(X.astype('f4')))"
    )
    environment = os.environ | {"RBOOST_SIMD": level}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    with np.load(tmp_path / "out.npz") as results:
        assert_array_equal(results["arr_0"], model.predict(X))
        assert_array_equal(results["arr_1"], model.shap_interactions(X))
        assert_array_equal(results["arr_2"], model.predict(X.astype("f4")))


@pytest.mark.parametrize("n_jobs", [2, 5])
@pytest.mark.parametrize("n_rows", [37, 101, 1500])
def test_brief_batches_that_threads_share_match_a_plain_walk(n_rows, n_jobs):
    random = np.random.default_rng(0)
    trees = [random_tree(random, 2000, range(4), output) for output in range(3)] * 20
    model, X = load(trees, 4, [0, 1, 2]), random_rows(random, n_rows, 4)
    expected = list(stages(trees, X, np.arange(3)))[-1]
    model.n_jobs = n_jobs
    for _ in range(3):  # Preparing the trees is not brief.
        assert_array_equal(model.predict(X), expected)
