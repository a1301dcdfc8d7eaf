"""pandas, polars and pyarrow frames, in every dtype and in any mix of fit and predict."""

import datetime as dt
import pickle
import tracemalloc
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rboost
from random_problems import assert_same_model, regression

LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}


def in_pandas(*dtypes):
    return {
        f"pandas {dtype}": lambda cells, dtype=dtype: pd.DataFrame(
            {"x": pd.Series(cells, dtype=dtype)}
        )
        for dtype in dtypes
    }


def in_polars(*dtypes):
    return {
        f"polars {dtype}": lambda cells, dtype=dtype: pl.DataFrame({"x": cells}).cast(dtype)
        for dtype in dtypes
    }


def in_arrow(*dtypes):
    def table(cells, dtype):
        """In two chunks, which start at an offset and have a dictionary each."""
        halves = cells[: len(cells) // 2], cells[len(cells) // 2 :]
        return pa.table({"x": pa.chunked_array([pa.array([None, *h], dtype)[1:] for h in halves])})

    makers = {}
    for dtype in dtypes:
        makers[f"pyarrow {dtype}"] = lambda cells, dtype=dtype: table(cells, dtype)
        makers[f"pandas {dtype}[pyarrow]"] = lambda cells, dtype=dtype: table(
            cells, dtype
        ).to_pandas(types_mapper=pd.ArrowDtype)
    return makers


WORDS = ["", "größe", "nan", "b"]
PARIS = ZoneInfo("Europe/Paris")
# For each kind of column: some values, and each way to hold them.
KINDS = {
    "integer": (
        [0, 1, 7, 100],
        in_pandas(object, float, "float16", "Int8", "UInt64", "Float32", "Sparse[float]")
        | in_polars(pl.Int8, pl.UInt16, pl.UInt64, pl.Int128, pl.Float32, pl.Decimal(10, 2))
        | in_arrow(pa.int8(), pa.uint64(), pa.float16(), pa.float64(), pa.decimal128(10, 2)),
    ),
    "large": (
        [-(2**62), 2**24, 2**24 + 1, 2**53 + 2, 2**60, 2**62 + 1],
        in_pandas(object, "Int64") | in_polars(pl.Int64) | in_arrow(pa.int64()),
    ),
    "decimal": (
        [Decimal("0.10"), Decimal("0.11"), Decimal("-3.00")],
        in_pandas(object, float) | in_polars(pl.Decimal(5, 2)) | in_arrow(pa.decimal256(5, 2)),
    ),
    "boolean": (
        [False, True],
        in_pandas(object, "boolean", float) | in_polars(pl.Boolean) | in_arrow(pa.bool_()),
    ),
    "text": (
        WORDS,
        in_pandas(object, "str", "string[python]", "string[pyarrow]", "category")
        | {
            "pandas reordered": in_pandas(pd.CategoricalDtype(["z", *WORDS], True))[
                "pandas category"
            ]
        }
        | in_polars(pl.String, pl.Categorical, pl.Enum(["z", *WORDS]), pl.Binary)
        | in_arrow(pa.string(), pa.large_string(), pa.string_view(), pa.binary())
        | in_arrow(pa.dictionary(pa.int8(), pa.string())),
    ),
    "date": (
        [dt.date(1969, 12, 31), dt.date(2024, 2, 29), dt.date(2024, 3, 1)],
        in_pandas(object, "datetime64[s]", "datetime64[ns]", "period[D]")
        | in_polars(pl.Date, pl.Datetime("ms"))
        | in_arrow(pa.date32(), pa.date64()),
    ),
    "datetime": (
        [dt.datetime(2024, 5, 1, 12, 0, 0, microsecond) for microsecond in (0, 1, 2)],
        in_pandas(object, "datetime64[us]", "datetime64[ns]")
        | in_polars(pl.Datetime("us"), pl.Datetime("ns"))
        | in_arrow(pa.timestamp("us"), pa.timestamp("ns")),
    ),
    "zoned": (
        [dt.datetime(2024, 5, 1, hour, tzinfo=PARIS) for hour in (1, 2, 3)],
        in_pandas(object, "datetime64[s, Asia/Tokyo]", "datetime64[ns, UTC]")
        | in_polars(pl.Datetime("ms", "America/Lima"))
        | in_arrow(pa.timestamp("s", "+05:30"), pa.timestamp("ns", "Europe/Paris")),
    ),
    "duration": (
        [dt.timedelta(seconds=seconds) for seconds in (-1, 0, 90_000)],
        in_pandas(object, "timedelta64[s]", "timedelta64[ns]")
        | in_polars(pl.Duration("ms"), pl.Duration("ns"))
        | in_arrow(pa.duration("s"), pa.duration("ns")),
    ),
    "time": (
        [dt.time(0), dt.time(0, 0, 1), dt.time(23, 59)],
        in_pandas(object) | in_polars(pl.Time) | in_arrow(pa.time32("s"), pa.time64("ns")),
    ),
}


def memorise(X, y, **params):
    return rboost.Booster(n_estimators=1, learning_rate=1, reg_lambda=0, **params).fit(X, y)


@pytest.mark.parametrize(("kind", "form"), [(k, form) for k in KINDS for form in KINDS[k][1]])
def test_each_dtype_reads_as_its_python_values(kind, form):
    values, forms = KINDS[kind]
    for distinct, repeats in [(values, 40), ([None, *values], 40), ([*values, None], 300)]:
        cells, y = distinct * repeats, np.tile(np.arange(len(distinct)) ** 2.0, repeats)
        plain, frame = forms["pandas <class 'object'>"](cells), forms[form](cells)
        expected, model = memorise(plain, y), memorise(frame, y)
        assert_array_equal(model.trees_[0].threshold, expected.trees_[0].threshold)
        assert_allclose(pickle.loads(pickle.dumps(model)).predict(plain), y, atol=1e-9)
        for rows in (slice(None), slice(0, 1), slice(1, 6), slice(0, 0)):
            assert_allclose(expected.predict(frame[rows]), y[rows], atol=1e-9)


@pytest.mark.parametrize("fitted_on", ["integer", "text", "date", "zoned", "duration", "time"])
@pytest.mark.parametrize("library", LIBRARIES)
def test_a_column_of_another_kind_is_refused(fitted_on, library):
    frame, cells = LIBRARIES[library], KINDS[fitted_on][0]
    model = memorise(frame({"x": [*cells, None]}), np.arange(len(cells) + 1))
    for other in {"integer", "text", "date", "zoned", "duration", "time"} - {fitted_on}:
        with pytest.raises(TypeError, match=r"column 'x'.*fitted on"):
            model.predict(frame({"x": KINDS[other][0]}))
    assert model.predict(frame({"x": [None]})) == pytest.approx(len(cells))


@pytest.mark.parametrize(
    ("fitted_on", "given", "levels"),
    [
        ([Decimal("1"), Decimal("2.5")], [Decimal("1.00"), Decimal("2.50")], [1, 2.5]),
        ([Decimal("1"), Decimal("2.5")], [1.0, 2.5], [1, 2.5]),
        (
            pd.to_timedelta([1, 90], unit="m"),
            [dt.timedelta(minutes=1), dt.timedelta(minutes=90)],
            ["0:01:00", "1:30:00"],
        ),
        (
            pd.date_range("2024-01-01", periods=2),
            [dt.date(2024, 1, 1), dt.date(2024, 1, 2)],
            ["2024-01-01", "2024-01-02"],
        ),
        (
            pd.date_range("2024-01-01", periods=2, tz=PARIS),
            [dt.datetime(2023, 12, 31, 23, tzinfo=dt.UTC) + dt.timedelta(n) for n in (0, 1)],
            ["2023-12-31 23:00:00+00:00", "2024-01-01 23:00:00+00:00"],
        ),
    ],
)
def test_equal_levels_match_however_they_print(fitted_on, given, levels):
    model = rboost.Booster(n_estimators=1, learning_rate=1, reg_lambda=0)
    model.fit(pd.DataFrame({"x": pd.Categorical(fitted_on)}), [3, 7])
    assert model.predict(pa.table({"x": pa.array(given).dictionary_encode()})).tolist() == [3, 7]
    assert model.trees_[0].categories[0][0] in levels


def test_digits_as_text_are_not_numbers():
    numbers, text = pd.DataFrame({"x": [1, 2]}), pd.DataFrame({"x": ["1", "2"]})
    for train, test in [(numbers, text), (text, numbers), (numbers.astype("category"), text)]:
        with pytest.raises(TypeError, match="column 'x'"):
            memorise(train, [0, 1]).predict(test)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"x": [1, "a"]}),
        pd.DataFrame({"x": [[1], [2]]}),
        pd.DataFrame({"x": [1j, 2]}),
        pd.DataFrame({"x": pd.interval_range(0, 2)}),
        pl.DataFrame({"x": [{"a": 1}, {"a": 2}]}),
        pa.table({"x": [["a"], ["b"]]}),
    ],
)
def test_an_unreadable_column_is_named(frame):
    with pytest.raises((TypeError, ValueError), match="column 'x'"):
        memorise(frame, [0, 1])


@pytest.mark.parametrize("n_rows", [300, 1200])
@pytest.mark.parametrize("fit_with", LIBRARIES)
def test_columns_are_matched_by_name(fit_with, n_rows, rng):
    X, y = regression(rng, n_rows)
    columns = dict(zip("abcde", X.T, strict=True))
    model = rboost.Booster(n_estimators=3).fit(LIBRARIES[fit_with](columns), y)
    assert_same_model(model, rboost.Booster(n_estimators=3).fit(X, y))
    assert list(model.feature_names_in_) == list("abcde")
    backwards = dict(reversed(columns.items()))
    for frame in LIBRARIES.values():
        for given in (columns, backwards, {"unreadable": [[1]] * n_rows} | backwards):
            assert_array_equal(model.predict(frame(given)), model.predict(X))
        with pytest.raises(ValueError, match=r"lacks.*'c'"):
            model.predict(frame({name.replace("c", "C"): x for name, x in columns.items()}))
    assert_array_equal(model.predict(pd.DataFrame(X, columns=list("abcde"))), model.predict(X))


def test_mixed_number_types_keep_their_precision():
    frame = pd.DataFrame({"a": np.ones(2, "f4"), "b": np.int32([2**30, 2**30 + 1]), "c": True})
    for X in (frame, pl.from_pandas(frame), pa.table(frame), pa.record_batch(frame)):
        assert_allclose(memorise(X, [0, 1]).predict(X), [0, 1])


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame([[1, 2]], columns=["a", "a"]),
        pd.DataFrame([[1, 2]], columns=[1, "1"]),
        pa.table([[1], [2]], names=["a", "a"]),
    ],
)
def test_duplicate_names_are_refused(frame):
    with pytest.raises(ValueError, match="duplicate"):
        memorise(frame, [0])


def test_a_lazy_frame_is_refused():
    with pytest.raises(TypeError, match="eager"):
        memorise(pl.LazyFrame({"x": [1]}), [0])


def test_any_name_is_plain_text(rng, tmp_path):
    names = ["a[0]", "x<5", '{"k": 1}', "größe", "$x$", "two\nlines", 7, ("a", "b"), "", "^.*$"]
    frame = pd.DataFrame(rng.normal(size=(50, len(names))), columns=names).assign(
        text=["u", "v"] * 25
    )
    model = memorise(frame, rng.normal(size=50), monotone_constraints={"x<5": 1, "7": -1})
    model.save(tmp_path / "model.json")
    loaded = rboost.Booster.load(tmp_path / "model.json")
    assert list(loaded.feature_names_in_) == [*map(str, names), "text"]
    as_text = {str(name): column.to_numpy() for name, column in reversed([*frame.items()])}
    for X in (frame, pl.DataFrame(as_text), pa.table(as_text)):
        assert_array_equal(loaded.predict(X), model.predict(frame))


def test_a_frame_is_left_unchanged():
    frame = pd.DataFrame(
        {
            "a": pd.Categorical(["y", "x", None], ["y", "q", "x"]),
            2: [3, None, 1],
            "c": ["u", None, "v"],
        },
        index=[5, 3, 4],
    )
    before = frame.copy(deep=True)
    memorise(frame, frame[2].fillna(0), categorical_features=["2"]).predict(frame)
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_tall_frame_is_not_copied(library, rng):
    columns = {f"x{i}": rng.integers(0, 9, 20_000).astype(["f4", "i4"][i % 2]) for i in range(40)}
    frame, y = LIBRARIES[library](columns), rng.random(20_000)
    tracemalloc.start()
    memorise(frame, y, max_depth=1).predict(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < sum(column.nbytes for column in columns.values()) / 4
