"""Predictions as Dask arrays, with a block for each partition."""

import math
import operator
import uuid
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, cast

import dask.array as da
import numpy as np
from dask import compute
from dask.core import flatten
from dask.task_spec import Alias, DataNode, Task, TaskRef

from rboost._arrays import Array, as_array, is_dask
from rboost._dask.dataset import DaskDataset
from rboost._dask.partitions import by_rows


def map_partitions(function: Callable[..., Array], X: Any, base_margin: Any = None) -> Array:
    """Apply `function` lazily to each partition of `X`, and to its margins if there are any."""
    if isinstance(X, DaskDataset):
        X, base_margin = X._given[0], X._margin if base_margin is None else base_margin
    X = by_rows(X)
    if isinstance(X, da.Array):
        no_rows, lengths = np.empty((0, *X.shape[1:]), X.dtype), X.chunks[0]
    else:
        no_rows, lengths = X._meta, (math.nan,) * X.npartitions
    sample = function(no_rows)  # This also refuses the wrong columns at once.

    name = f"rboost-predict-{uuid.uuid4().hex}"
    # The function holds the model, which so reaches each worker once.
    graph: dict[Any, Any] = {f"model-{name}": DataNode(f"model-{name}", function)}
    keys = []
    for column in [X] if base_margin is None else [X, _cut_like(base_margin, lengths)]:
        for key, node in column.__dask_graph__().items():
            # A frame's aliases may bear their target's key, which Dask's fusion of arrays trips on.
            graph[key] = Alias(key, node.target) if isinstance(node, Alias) else node
        keys.append(list(flatten(column.__dask_keys__())))
    for number, parts in enumerate(zip(*keys, strict=True)):
        key = (name, number, *[0] * (sample.ndim - 1))
        graph[key] = Task(key, operator.call, *map(TaskRef, (f"model-{name}", *parts)))
    chunks = (lengths, *((size,) for size in sample.shape[1:]))
    return cast("Array", da.Array(graph, name, chunks, meta=sample))


def fetch(columns: Iterable[Any]) -> list[Any]:
    """Compute collections as arrays, in one graph so that their rows stay matched."""
    read = partial(as_array, name="a column")
    return list(
        compute(*(map_partitions(read, each) if is_dask(each) else each for each in columns))
    )


def _cut_like(margin: Any, lengths: tuple[Any, ...]) -> Any:
    if not is_dask(margin):
        margin = da.from_array(as_array(margin, "base_margin"))
    margin = by_rows(margin)
    if isinstance(margin, da.Array) and not math.isnan(sum(lengths) + margin.shape[0]):
        if sum(lengths) != len(margin):
            raise ValueError(f"X has {sum(lengths)} rows but base_margin has {len(margin)}")
        margin = margin.rechunk({0: lengths})
    if margin.npartitions != len(lengths):
        raise ValueError(
            f"X has {len(lengths)} partitions but base_margin has {margin.npartitions}: "
            "take both from one Dask frame"
        )
    return margin
