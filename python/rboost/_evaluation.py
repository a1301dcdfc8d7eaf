"""Evaluation sets, scored after each round."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from rboost import _core
from rboost._arrays import Floats, as_rows
from rboost._dataset import Dataset
from rboost._messages import blaming, warn
from rboost._metrics import Gauge
from rboost._schema import Schema


def named_entries(eval_set: Any) -> dict[str, Any]:
    """Name the entries of `eval_set`, each of which is a `Dataset` or an (X, y) pair."""
    if eval_set is None:
        return {}
    if isinstance(eval_set, Mapping):
        entries = {str(name): entry for name, entry in eval_set.items()}
    elif isinstance(eval_set, list | tuple):
        entries = {f"valid_{i}": entry for i, entry in enumerate(eval_set)}
    else:
        raise TypeError(f"eval_set must be a list or a dict, got {type(eval_set).__name__}")
    for entry in entries.values():
        is_pair = isinstance(entry, list | tuple) and len(entry) == 2
        if not is_pair and not isinstance(entry, Dataset):
            raise TypeError(
                "eval_set must list (X, y) pairs or Datasets, as in [(X_valid, y_valid)]"
            )
    return entries


def is_same_data(entry: Any, X: Any, y: Any) -> bool:
    """Whether an entry of `eval_set` is the very `X` and `y`."""
    return entry is X if isinstance(entry, Dataset) else entry[0] is X and entry[1] is y


def named_sets(eval_set: Any, train: Dataset) -> dict[str, Dataset]:
    """Read `eval_set`. The very `X` and `y` of the training data mean that `Dataset`."""
    sets = {}
    for name, entry in named_entries(eval_set).items():
        if not isinstance(entry, Dataset):
            with blaming(name):
                entry = train if train._is_made_of(*entry) else Dataset(*entry)
        if train._margin is not None and entry._margin is None:
            warn(f"the training data has a base_margin, but {name!r} lacks one: use a Dataset")
        sets[name] = entry
    return sets


class Evaluation:
    """One evaluation set's running scores, and its metrics' values after each round."""

    def __init__(self, name: str, data: Dataset, gauges: list[Gauge], n_jobs: int | None) -> None:
        self._name = name
        self.data = data
        self.gauges = gauges
        self.history: dict[str, list[float]] = {gauge.name: [] for gauge in gauges}
        self._n_jobs = n_jobs

    def start(self, model: _core.Model, schema: Schema) -> None:
        """Encode the features, which is needless if `advance` will be given every score."""
        self._tables = self.data._tables(schema)
        self._scores = self._tables.predict(model, 0, self.data._margin, True, self._n_jobs)

    def advance(self, model: _core.Model, round_: int, scores: Floats | None = None) -> None:
        """Take in one more round, whose raw `scores` may already be known."""
        if scores is None:
            scores = self._scores
            self._tables.add_round(model, round_, scores, self._n_jobs)
        predictions = model.apply_link(scores, self._n_jobs)
        for gauge in self.gauges:
            with blaming(self._name) if gauge.is_builtin else nullcontext():
                value = gauge.measure(scores if gauge.takes_raw else predictions)
            self.history[gauge.name].append(value)

    def predict(self, model: _core.Model, n_rounds: int) -> Floats:
        """Predict these rows from the first rounds."""
        margin = self.data._margin
        return as_rows(self._tables.predict(model, n_rounds, margin, False, self._n_jobs))
