"""What a fitted model computes for each row, on rows in memory, in batches or on a cluster."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from rboost import _core
from rboost._arrays import Array, Floats, as_outputs, as_rows, is_dask
from rboost._dataset import Dataset
from rboost._features import Features
from rboost._fitted import Fitted
from rboost._params import thread_count
from rboost._tables import Tables


class Job(NamedTuple):
    """A model, and the encoded rows that it is asked about."""

    model: _core.Model
    tables: Tables
    margin: Floats | None
    n_jobs: int | None


def run(
    method: Callable[[Job], Array], fitted: Fitted, n_jobs: Any, X: Any, base_margin: Any = None
) -> Array:
    """Apply one of the methods below to `X`, lazily if it is a Dask collection."""
    if not is_dask(X):
        return method(_job(fitted, n_jobs, X, base_margin))
    from rboost._dask.lazy import map_partitions

    # Dask runs a task for each of a worker's threads.
    return map_partitions(partial(run, method, fitted, thread_count(n_jobs) or 1), X, base_margin)


def then(function: Callable[[Array], Array], result: Array) -> Array:
    """Apply a function of rows to a result of `run`."""
    if not is_dask(result):
        return function(result)
    from rboost._dask.lazy import map_partitions

    return map_partitions(function, result)


def in_memory(*columns: Any) -> list[Any]:
    """Compute any Dask collections among these together."""
    if not any(map(is_dask, columns)):
        return list(columns)
    from rboost._dask.lazy import fetch

    return fetch(columns)


def predict(job: Job, n_rounds: int, raw: bool) -> Floats:
    """Predict from the first rounds."""
    return as_rows(job.tables.predict(job.model, n_rounds, job.margin, raw, job.n_jobs))


def leaves(job: Job) -> Array:
    """Find each row's leaf in each tree."""
    return job.tables.collect(lambda table, _: job.model.leaves(table, job.n_jobs))


def shap_values(job: Job) -> Floats:
    """Share each row's raw score among its features."""
    return job.tables.collect(partial(job.model.shap_values, n_jobs=job.n_jobs), job.margin)


def shap_interactions(job: Job) -> Floats:
    """Share each row's raw score among pairs of features."""
    return job.tables.collect(partial(job.model.shap_interactions, n_jobs=job.n_jobs), job.margin)


def stages(fitted: Fitted, n_jobs: Any, X: Any, base_margin: Any, *, raw: bool) -> Iterator[Floats]:
    """Check `X` at once, and iterate over its predictions after each round."""
    model, tables, margin, n_jobs = _job(fitted, n_jobs, X, base_margin)
    scores = tables.predict(model, 0, margin, True, n_jobs)

    def each() -> Iterator[Floats]:
        for round_ in range(model.n_rounds):
            tables.add_round(model, round_, scores, n_jobs)
            yield as_rows(scores.copy() if raw else model.apply_link(scores, n_jobs))

    return each()


def _job(fitted: Fitted, n_jobs: Any, X: Any, base_margin: Any) -> Job:
    if isinstance(X, Dataset):
        tables, margin = X._tables(fitted.schema), X._margin
    else:
        features = X if isinstance(X, Features) else Features(X)
        tables, margin = Tables.of(fitted.schema.encode(features)), None
    if base_margin is not None:
        margin = as_outputs(base_margin, "base_margin", tables.n_rows)
    return Job(fitted.model, tables, margin, thread_count(n_jobs))
