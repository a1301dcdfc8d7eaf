"""A Dataset from batches gives the model of the same rows in memory, or a clear error."""

import copy
import errno
import gc
import itertools
import os
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import rboost
from rboost import Booster, Dataset

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def cut(*columns, at):
    """A make_batches that cuts the columns before these rows."""
    ends = list(itertools.pairwise([0, *at, columns[0].shape[0]]))
    return lambda: (tuple(column[start:end] for column in columns) for start, end in ends)


def from_list(batches, cache_dir=None):
    return Dataset.from_batches(lambda: iter(batches), cache_dir)


def fit(*data, **params):
    return Booster(**{"n_estimators": 3, "max_depth": 5, **params}).fit(*data)


def assert_same_model(found, expected):
    assert all(len(tree.left) > 1 for tree in expected.trees_)
    assert found.base_score_ == pytest.approx(expected.base_score_, rel=0, abs=0)
    assert found.trees_to_dataframe("polars").equals(expected.trees_to_dataframe("polars"))


def awkward(rng, n):
    """Columns that are continuous, few-valued, sorted, mostly zero, rare and mostly missing."""
    X = rng.normal(size=(n, 7))
    X[:, 1] = rng.integers(5, size=n)
    X[:, 2].sort()
    X[:, 3] *= rng.random(n) < 0.05
    X[:, 4] = 0
    X[rng.choice(n, 30, replace=False), 4] = np.arange(30)  # Most of these miss a sample.
    X[: n // 2, 5] = np.nan
    X[-1, 6] = np.nan
    return X, np.nan_to_num(X) @ [1, 0.5, 1, 3, 20, 1, 1] + rng.normal(size=n)


@pytest.mark.parametrize("method", ["hist", "approx"])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("n", [3000, 160_000])
def test_any_batching_gives_the_model_in_memory(n, is_weighted, method, rng, tmp_path):
    columns = awkward(rng, n)
    if is_weighted:
        weights = rng.lognormal(size=n) * (rng.random(n) < 0.9)
        weights[:50] = 0  # So that a whole batch has no weight.
        columns += (weights,)
    params = {"tree_method": method, "subsample": 0.8}
    expected = fit(*columns, **params)
    for at, cache_dir in [([], None), ([0, 1, 50, 50, n // 3, n - 1, n], tmp_path)]:
        data = Dataset.from_batches(cut(*columns, at=at), cache_dir)
        assert_same_model(fit(data, **params), expected)


@pytest.mark.parametrize("method", ["hist", "approx"])
@pytest.mark.parametrize("n", [4000, 120_000])
def test_sparse_and_dense_batches_mix(n, method, rng, tmp_path):
    X = sparse.random_array((n, 40), density=0.03, format="csr", rng=rng)
    X = sparse.hstack([X, rng.integers(3, size=(n, 1)), rng.normal(size=(n, 1))], format="csr")
    X.data[::97] = np.nan
    y = np.nan_to_num(X.toarray()) @ rng.normal(size=42)
    forms = [sparse.csc_array, lambda part: part.toarray(), sparse.coo_array, sparse.csr_matrix]
    parts = cut(X, y, at=[n // 2, n // 2 + 40, n - 7])()
    batches = [(form(part), labels) for form, (part, labels) in zip(forms, parts, strict=True)]
    params = {"tree_method": method, "categorical_features": [40], "max_depth": 7}
    expected = fit(X.toarray(), y, **params)
    for cache_dir in (None, tmp_path):
        assert_same_model(fit(from_list(batches, cache_dir), **params), expected)


def test_a_sparse_column_may_get_its_first_entry_in_any_batch(tree_method, rng):
    X = np.zeros((900, 5))
    for column, rows in enumerate([slice(0, 300), slice(350, 600), slice(700, 900)]):
        X[rows, column + 1] = rng.normal(size=rows.stop - rows.start)
    y = X.sum(axis=1)
    params = {"tree_method": tree_method, "max_bin": 16, "colsample_bynode": 0.7}
    at = [] if tree_method == "exact" else [300, 600]
    data = Dataset.from_batches(cut(sparse.csr_array(X), y, at=at))
    assert_same_model(fit(data, **params), fit(X, y, **params))


def customers(rng, n=3000):
    frame = pd.DataFrame(
        {
            "income": rng.normal(size=n).astype(np.float32).astype(float),
            "region": np.sort(rng.choice([f"r{i}" for i in range(12)], n)),
            "shop": rng.integers(300, size=n),
            "joined": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(99, size=n), "D"),
            "plan": rng.choice(["a", "b", "c"], n),
        }
    )
    frame.loc[:499, ["plan", "joined"]] = None
    frame.loc[500:999, "income"] = np.nan
    y = frame.income.fillna(2) + frame.region.str[1:].astype(int) % 3 + frame.shop % 2
    return frame, (y + (frame.plan == "b") + frame.joined.dt.day.fillna(0) / 9).to_numpy()


@pytest.mark.parametrize("categorical", [None, ["shop"], [2, "region"]])
def test_frames_may_differ_in_library_dtypes_order_and_levels(categorical, rng, tmp_path):
    frame, y = customers(rng)
    forms = [
        lambda part: part.assign(plan=np.nan, joined=None),
        lambda part: pl.from_pandas(part).with_columns(income=pl.lit(None, pl.String)),
        lambda part: pd.DataFrame(),
        lambda part: part.astype({"region": "category", "income": "float32", "shop": "Int16"}),
        lambda part: pa.RecordBatch.from_pandas(part[part.columns[::-1]], preserve_index=False),
        lambda part: pl.from_pandas(part).select("shop", "plan", "joined", "income", "region"),
    ]
    parts = cut(frame, y, at=[500, 1000, 1000, 2000, 2030])()
    batches = [(form(part), labels) for form, (part, labels) in zip(forms, parts, strict=True)]
    data = from_list(batches, tmp_path)
    found = fit(data, categorical_features=categorical)
    expected = fit(frame, y, categorical_features=categorical)
    assert_same_model(found, expected)
    assert list(found.feature_names_in_) == list(frame.columns)
    assert_array_equal(found.predict(data), expected.predict(frame))


def test_columns_in_another_order_are_put_right_for_a_model_without_names(rng):
    frame = pd.DataFrame(rng.normal(size=(200, 3)), columns=[2, 0, 1])
    model = fit(frame.to_numpy(), frame[2])
    data = from_list([(frame[:100], np.ones(100)), (frame[100:][[0, 1, 2]], np.ones(100))])
    assert_array_equal(model.predict(data), model.predict(frame.to_numpy()))


def test_parquet_row_groups(rng, tmp_path):
    frame, y = customers(rng)
    frame.assign(y=y).to_parquet(tmp_path / "rows.parquet", row_group_size=400)

    def row_groups():
        file = pq.ParquetFile(tmp_path / "rows.parquet")
        for group in map(file.read_row_group, range(file.num_row_groups)):
            yield group.drop_columns("y"), group["y"]

    assert_same_model(fit(Dataset.from_batches(row_groups)), fit(frame, y))


def test_datasets_as_batches_bring_margins_queries_and_extra_columns(rng):
    X, y = rng.normal(size=(600, 3)), rng.integers(4, size=600)
    margin, shift, qid = rng.normal(size=600), rng.normal(size=600), rng.choice(list("abcdef"), 600)

    def rows(part):
        columns = {"base_margin": margin[part], "qid": qid[part], "extra": {"shift": shift[part]}}
        return Dataset(X[part], y[part], **columns)

    def shifted(y_true, raw, shift, qid):
        return raw - y_true - shift - (qid == "a"), np.ones_like(raw)

    data, whole = from_list([rows(slice(250)), rows(slice(250, 600))]), rows(slice(600))
    assert_same_model(fit(data, objective=shifted), fit(whole, objective=shifted))
    with pytest.warns(UserWarning, match="extra columns"):
        found, expected = (fit(each, objective="lambdarank") for each in (data, whole))
    assert_same_model(found, expected)
    assert_array_equal(found.predict(data), expected.predict(whole))


def test_evaluation_resuming_and_every_kind_of_prediction(rng):
    X, y = rng.normal(size=(900, 3)), rng.integers(3, size=900)
    y[X[:, 0] > 0] = 1
    data = Dataset.from_batches(cut(X[:600], y[:600], at=[100]))
    valid = Dataset.from_batches(cut(X[600:], y[600:], at=[1, 200]))
    models = []
    for sets in ([data, valid], [Dataset(X[:600], y[:600]), Dataset(X[600:], y[600:])]):
        model = Booster(objective="softmax", n_estimators=2).fit(sets[0], eval_set=sets)
        model.n_estimators, model.learning_rate, model.early_stopping_rounds = 40, 0.5, 2
        models.append(model.fit(sets[0], eval_set=sets, resume=True))
    found, expected = models
    assert_same_model(found, expected)
    assert found.history_ == expected.history_
    assert 2 < found.n_rounds_ < 38
    for name in ("predict", "apply", "shap_values", "shap_interactions"):
        assert_array_equal(getattr(found, name)(valid), getattr(expected, name)(X[600:]))
    margin = rng.normal(size=(300, 3))
    assert_array_equal(
        list(found.staged_predict(valid, base_margin=margin)),
        list(expected.staged_predict(X[600:], base_margin=margin)),
    )


def test_a_classifier_keeps_the_type_of_its_labels(rng):
    X = rng.normal(size=(400, 3))
    y = np.where(X[:, 0] > 1, 7, 3)
    found, expected = (
        rboost.RBoostClassifier(n_estimators=3, class_weight="balanced").fit(*data)
        for data in ([Dataset.from_batches(cut(X, y, at=[90]))], [X, y])
    )
    assert_same_model(found.booster_, expected.booster_)
    assert_array_equal(found.predict(X), expected.predict(X), strict=True)


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, sparse.csc_array])
def test_three_passes_hold_one_batch_at_a_time(container, rng):
    X, alive, n_passes = rng.normal(size=(300, 3)), [], 0

    def batch(start):
        assert not any(cells() is not None for cells in alive)
        cells = X[start : start + 100].copy()
        features = container(cells, copy=False) if container is not sparse.csc_array else None
        features = container(cells) if features is None else features
        alive.append(weakref.ref(features.data if sparse.issparse(features) else cells))
        return features, cells[:, 0]

    def make_batches():
        nonlocal n_passes
        n_passes += 1
        return map(batch, [0, 100, 200])

    gc.disable()
    try:
        data = Dataset.from_batches(make_batches)
        model = fit(data)
        fit(data, max_depth=2)  # The bins are kept.
        assert n_passes == 3
        model.predict(data)
        Booster(n_estimators=2).fit(X, X[:, 0], eval_set=[data])
    finally:
        gc.enable()


NUMBERS, LABELS = np.arange(40.0).reshape(20, 2), np.arange(20.0)
FRAME = pd.DataFrame({"a": LABELS, "b": list("xy") * 10})


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ((NUMBERS, LABELS), (NUMBERS[:, :1], LABELS), "1 columns, but earlier batches had 2"),
        ((FRAME, LABELS), (FRAME[["a"]], LABELS), r"lacks columns .*\['b'\]"),
        ((FRAME, LABELS), (FRAME.assign(c=1), LABELS), r"has columns .*\['c'\]"),
        ((FRAME, LABELS), (NUMBERS, LABELS), "no column names"),
        ((FRAME, LABELS), (FRAME.assign(b=1), LABELS), "'b' of X is a number, but a category"),
        ((FRAME, LABELS), (FRAME.assign(a="x"), LABELS), "'a' of X is a category, but a number"),
        ((NUMBERS, LABELS), (NUMBERS, LABELS, LABELS), "sample_weight is given, but not"),
        ((NUMBERS, LABELS, LABELS), (NUMBERS, LABELS), "sample_weight is not given"),
        ((NUMBERS, LABELS), Dataset(NUMBERS, LABELS, qid=LABELS), "qid is given"),
        ((NUMBERS, LABELS), (NUMBERS, NUMBERS), "each row of y has the shape"),
        ((NUMBERS, LABELS), (NUMBERS, LABELS[1:]), "20 rows but y has 19"),
        ((NUMBERS, LABELS), NUMBERS, r"a batch must be \(X, y\)"),
    ],
)
def test_batches_that_disagree_are_named(first, second, message):
    with pytest.raises((TypeError, ValueError), match=f"in batch 2: .*{message}"):
        from_list([first, first, second])


def with_one_change(X):
    changed = X.copy()
    changed[7, 1] += 1e-9
    return changed


@pytest.mark.parametrize("changed_pass", [1, 2])
@pytest.mark.parametrize(
    ("X", "later", "message"),
    [
        (NUMBERS, [], "batch 1 is absent"),
        (NUMBERS, [(NUMBERS, LABELS)] * 2, "batch 2 was not there"),
        (NUMBERS, [(NUMBERS[1:], LABELS[1:])], "batch 1: X has 19 rows, but had 20"),
        (NUMBERS, [(NUMBERS[:, :1], LABELS)], "batch 1: X has 1 columns"),
        (NUMBERS, [(with_one_change(NUMBERS), LABELS)], "batch 1: its values"),
        (NUMBERS, [(NUMBERS[::-1], LABELS)], "batch 1: its values"),
        (NUMBERS, [(NUMBERS, LABELS[::-1])], "batch 1: its values"),
        (FRAME, [(FRAME.assign(b=list("yx") * 10), LABELS)], "batch 1: its values"),
        (FRAME, [(FRAME.assign(b=list("xz") * 10), LABELS)], "batch 1: its values"),
        (sparse.eye_array(20), [(sparse.csr_array(np.eye(20)[::-1]), LABELS)], "1: its values"),
    ],
)
def test_batches_that_change_between_passes_are_named(X, later, message, changed_pass):
    passes = itertools.count()
    data = Dataset.from_batches(
        lambda: [(X, LABELS), *(later if next(passes) == changed_pass else [(X, LABELS)])]
    )
    with pytest.raises(ValueError, match=message):
        fit(data)
    assert fit(data).n_rounds_ == 3


def test_what_cannot_work_is_refused_clearly(tmp_path):
    spent = cut(NUMBERS, LABELS, at=[5])()
    with pytest.raises(TypeError, match="must be a function"):
        Dataset.from_batches(spent)
    with pytest.raises(ValueError, match=r"batch 0 is absent.*a new iterator"):
        fit(Dataset.from_batches(lambda: spent))
    with pytest.raises(ValueError, match="0 rows"):
        from_list([(NUMBERS[:0], LABELS[:0])])
    with pytest.raises(NotADirectoryError, match="cache_dir"):
        from_list([(NUMBERS, LABELS)], tmp_path / "absent")
    data = Dataset.from_batches(cut(NUMBERS, LABELS, at=[5]))
    assert (len(data), repr(data)) == (20, "<rboost.Dataset of 20 rows and 2 columns>")
    with pytest.raises(ValueError, match="'exact' needs all the rows at once"):
        fit(data, tree_method="exact")
    with pytest.raises(TypeError, match="needs all of X at once"):
        rboost.cv(Booster(), data)
    for duplicate in (pickle.dumps, copy.deepcopy):
        with pytest.raises(TypeError, match="cannot be pickled"):
            duplicate(data)


@pytest.mark.parametrize(
    "error", [FileNotFoundError("gone"), ValueError("bad"), KeyboardInterrupt()]
)
def test_the_readers_own_error_comes_through(error):
    passes = itertools.count()

    def make_batches():
        yield NUMBERS, LABELS
        if next(passes) == 2:
            raise error

    with pytest.raises(type(error)) as raised:
        fit(Dataset.from_batches(make_batches))
    assert raised.value is error


def files_in_use(directory):
    with open("/proc/self/maps") as maps:
        mapped = [line for line in maps if str(directory) in line]
    links = [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]
    return mapped + [link for link in links if str(directory) in link]


@linux_only
@pytest.mark.parametrize("method", ["hist", "approx"])
def test_the_cache_is_mapped_has_no_name_and_goes_with_the_dataset(method, rng, tmp_path):
    data = Dataset.from_batches(cut(*awkward(rng, 10_000), at=[4000]), tmp_path)
    model = fit(data, tree_method=method)
    assert files_in_use(tmp_path)
    assert not os.listdir(tmp_path)  # So nothing can outlive a process that is killed.
    del data
    assert not files_in_use(tmp_path)
    assert model.n_rounds_ == 3


FULL_DISK = """
import resource, sys, numpy as np, rboost
X = np.random.default_rng(0).normal(size=(20_000, 5))
data = rboost.Dataset.from_batches(lambda: [(X, X[:, 0])] * 2, sys.argv[1])
model = rboost.Booster(n_estimators=2)
soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, hard))
try:
    model.fit(data)
except OSError as error:
    print(error.errno, error.filename, error.strerror, sep="|", end="|")
resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))
print(model.fit(data).n_rounds_, end="")
"""


@linux_only
def test_a_full_disk_is_an_error_that_loses_nothing(tmp_path):
    printed = subprocess.check_output([sys.executable, "-c", FULL_DISK, tmp_path], text=True)
    message = "cannot keep the bins in cache_dir: file too large"
    assert printed.split("|") == [str(errno.EFBIG), str(tmp_path), message, "2"]
    assert not os.listdir(tmp_path)
