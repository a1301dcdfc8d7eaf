"""The same numbers give the same model, whatever array or sparse matrix holds them."""

import copy
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import rboost
from random_problems import assert_same_model, features, labels


def fit(*data, **params):
    return rboost.Booster(n_estimators=3, **params).fit(*data)


@pytest.fixture
def data(rng):
    """Features, labels and weights that every dtype holds exactly."""
    X = rng.integers(0, 100, (120, 4))
    return X + 0.0, (X[:, 0] + X[:, 1]) // 2 + 0.0, rng.integers(0, 4, 120) + 0.0


def unaligned(array):
    shifted = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    shifted[:] = array
    return shifted


def field_of_records(array):
    records = np.zeros(array.shape, [("tag", "u1"), ("value", "f8")])
    records["value"] = array
    return records["value"]


FORMS = {
    "strided": lambda array: np.stack([array, -array], axis=-1)[..., 0],
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "fortran": np.asfortranarray,
    "unaligned": unaligned,
    "records": field_of_records,
    "read-only": lambda array: np.broadcast_to(array, array.shape),
    "list": np.ndarray.tolist,
    "tuple of rows": tuple,
    "column": lambda array: array.reshape(len(array), -1),
    "masked": np.ma.masked_invalid,
    "pandas": lambda array: pd.DataFrame(array, index=-np.arange(len(array))).squeeze(),
    "nullable": lambda array: pd.DataFrame(array).astype("Int16").squeeze(),
    "polars": lambda array: pl.DataFrame(array) if array.ndim == 2 else pl.Series(array),
    "pyarrow": lambda array: array if array.ndim == 2 else pa.chunked_array([array[:7], array[7:]]),
} | {
    dtype: lambda array, dtype=dtype: array.astype(dtype)
    for dtype in [*"bBhHiIlLqQefgO", ">f8", ">f4", ">i4"]
}


@pytest.mark.parametrize("form", FORMS)
def test_any_array_of_the_same_numbers(form, data, tree_method):
    expected = fit(*data, tree_method=tree_method)
    X, y, weights = map(FORMS[form], data)
    assert_same_model(fit(X, y, weights, tree_method=tree_method), expected)
    assert_array_equal(
        expected.predict(X, base_margin=y), expected.predict(data[0], base_margin=data[1])
    )


def test_booleans(data):
    flags = [array > array.mean() for array in data]
    expected = fit(*(array.astype(float) for array in flags))
    assert_same_model(fit(*flags), expected)
    assert_array_equal(expected.predict(flags[0]), expected.predict(flags[0] + 0.0))


def test_memory_maps(data, tmp_path):
    for index, array in enumerate(data):
        np.save(tmp_path / f"{index}.npy", array)
    mapped = [np.load(tmp_path / f"{index}.npy", mmap_mode="r") for index in range(3)]
    assert_array_equal(fit(*mapped).predict(mapped[0]), fit(*data).predict(data[0]))


def test_masked_cells_and_none_are_missing(data):
    X, y, _ = data
    hidden = X % 5 == 0
    expected = fit(np.where(hidden, np.nan, X), y)
    for form in [
        np.ma.array(X.astype(int), mask=hidden),
        np.where(hidden, None, X).tolist(),
        np.where(hidden, pd.NA, X),
    ]:
        assert_same_model(fit(form, y), expected)


@pytest.mark.parametrize("n_columns", [3, 5])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_the_wrong_number_of_columns_is_refused(container, n_columns, data):
    with pytest.raises(ValueError, match=f"X has {n_columns} features.*expecting 4"):
        fit(*data).predict(container(np.ones((2, n_columns))))


@pytest.mark.parametrize("objective", ["lambdarank", "pairwise"])
@pytest.mark.parametrize(
    "form",
    [np.negative, np.float32, lambda qid: [f"q{i}" for i in qid], pd.Categorical, pl.Series],
)
def test_queries_may_be_interleaved_and_have_any_names(form, objective, data):
    X, y, qid = data[0], data[1] // 25, np.arange(120) % 8
    rows = np.argsort(qid, kind="stable")
    expected = fit(rboost.Dataset(X[rows], y[rows], qid=qid[rows]), objective=objective).predict(X)
    assert expected.std() > 0
    model = fit(rboost.Dataset(X, y, qid=form(qid)), objective=objective)
    assert_array_equal(model.predict(X), expected)


def untidy(X, layout):
    """With stored zeros, each entry in two halves, unsorted, and with 64-bit indexes."""
    tidy = layout(np.where(X == 0, np.indices(X.shape).sum(axis=0) % 3 == 0, X))
    rows, columns = tidy.tocoo().coords
    lanes = np.repeat(np.arange(len(tidy.indptr) - 1), np.diff(tidy.indptr))
    order = np.lexsort((-tidy.indices, lanes)).repeat(2)
    matrix = layout((X[rows, columns][order] / 2, tidy.indices[order], 2 * tidy.indptr), X.shape)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


SPARSE_FORMS = {
    name: getattr(sparse, name)
    for layout in ("csr", "csc", "coo", "lil", "dok", "bsr", "dia")
    for name in (f"{layout}_array", f"{layout}_matrix")
} | {
    "untidy rows": lambda X: untidy(X, sparse.csr_array),
    "untidy columns": lambda X: untidy(X, sparse.csc_array),
    "untidy triples": lambda X: untidy(X, sparse.csr_array).tocoo(),
    "float32": lambda X: sparse.csr_array(X.astype(np.float32)),
}


@pytest.mark.parametrize("form", SPARSE_FORMS)
@pytest.mark.parametrize("categorical", [None, [1]])
def test_a_sparse_matrix_is_its_dense_copy(form, categorical, tree_method, rng):
    X = features(rng, 90, ["mostly zero", "few values", "rare counts", "rounded"])
    X = np.c_[X, np.zeros(90)].astype(np.float32).astype(float)
    y, matrix = labels(rng, X, "squared_error"), SPARSE_FORMS[form](X)
    params = {"tree_method": tree_method, "categorical_features": categorical, "max_bin": 12}
    expected = fit(X, y, **params)
    assert_same_model(fit(matrix, y, **params), expected)
    assert_array_equal(expected.predict(matrix), expected.predict(X))
    assert_array_equal(expected.apply(matrix), expected.apply(X))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64])
def test_sparse_matrices_of_other_dtypes(dtype, data):
    X, y = (data[0] // 70).astype(dtype), data[1]
    assert_same_model(fit(sparse.csr_array(X), y), fit(X, y))


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")
def test_a_sparse_matrix_is_never_made_dense():
    script = """
import numpy as np, rboost
from scipy import sparse
rng, n = np.random.default_rng(0), 100_000
columns = np.c_[rng.integers(0, 2, n), rng.integers(2, n, (n, 4))]
X = sparse.csr_array((np.ones(5 * n), columns.ravel(), 5 * np.arange(n + 1)), (n, n))
for method in ("exact", "approx", "hist"):
    model = rboost.Booster(n_estimators=1, learning_rate=1, tree_method=method)
    assert abs(model.fit(X, columns[:, 0]).predict(X) - columns[:, 0]).max() < 1e-3
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 300_000  # kB


def test_no_call_changes_its_arguments(data):
    X, y, weights = data
    matrix = untidy(X // 40, sparse.csr_array)
    params = {"monotone_constraints": {0: 1}, "interaction_constraints": [[1, 0], [3, 2]]}
    params |= {"categorical_features": [3, 2], "eval_metric": ["rmse"], "base_score": [1]}
    given = [X, y, weights, matrix.data, matrix.indices, matrix.indptr, params]
    before = copy.deepcopy(given)
    for table in (X, matrix):
        model = rboost.Booster(n_estimators=2, **params)
        valid = rboost.Dataset(table, y, base_margin=weights)
        model.fit(table, y, weights, base_margin=y, eval_set=[valid])
        model.predict(table, base_margin=y)
        list(model.staged_predict(table, base_margin=y))
    np.testing.assert_equal(given, before)
    assert all(array.flags.writeable for array in given[:-1])


def test_unaligned_sparse_indexes_and_losses(rng):
    def unaligned(values):
        return np.frombuffer(b"\0" + values.tobytes(), values.dtype, offset=1)

    X, y = sparse.random(200, 4, 0.5, "csc", random_state=0), rng.normal(size=200)
    odd = X.copy()
    odd.indices, odd.indptr = unaligned(X.indices), unaligned(X.indptr.astype(np.int64))

    def fit(X, layout):
        objective = rboost.Objective(
            lambda y, raw: layout((raw - y) ** 2), lambda y, raw: (layout(raw - y), 1.0)
        )
        return rboost.Booster(objective=objective, n_estimators=2).fit(X, y, eval_set=[(X, y)])

    assert fit(odd, unaligned).history_ == fit(X, np.copy).history_
