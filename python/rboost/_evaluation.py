"""Evaluation sets, scored after each round."""

from collections.abc import Mapping
from typing import Any

from rboost import _core
from rboost._arrays import Floats
from rboost._dataset import Dataset
from rboost._messages import warn
from rboost._metrics import Gauge
from rboost._schema import Schema


def named_sets(eval_set: Any, train: Dataset) -> dict[str, Dataset]:
    """Read `eval_set`. The very `X` and `y` of the training data mean that `Dataset`."""
    if eval_set is None:
        return {}
    if not isinstance(eval_set, Mapping | list | tuple):
        raise TypeError(f"eval_set must be a list or a dict, got {type(eval_set).__name__}")
    entries = (
        eval_set
        if isinstance(eval_set, Mapping)
        else {f"valid_{i}": entry for i, entry in enumerate(eval_set)}
    )
    sets = {}
    for name, entry in entries.items():
        if not isinstance(entry, Dataset):
            if not isinstance(entry, list | tuple) or len(entry) != 2:
                raise TypeError(
                    "eval_set must list (X, y) pairs or Datasets, as in [(X_valid, y_valid)]"
                )
            is_train = entry[0] is train._given[0] and entry[1] is train._given[1]
            entry = train if is_train else Dataset(*entry)
        if train._margin is not None and entry._margin is None:
            warn(f"the training data has a base_margin, but {name!r} lacks one: use a Dataset")
        sets[str(name)] = entry
    return sets


class Evaluation:
    """One evaluation set's running scores, and its metrics' values after each round."""

    def __init__(
        self,
        data: Dataset,
        gauges: list[Gauge],
        model: _core.Model,
        schema: Schema,
        n_jobs: int | None,
    ) -> None:
        self.data = data
        self.gauges = gauges
        self.history: dict[str, list[float]] = {gauge.name: [] for gauge in gauges}
        self._n_jobs = n_jobs
        self._table = schema.encode(data._features)
        self.scores = model.predict(self._table, 0, data._margin, True, n_jobs)

    def advance(self, model: _core.Model, round_: int, scores: Floats | None = None) -> None:
        """Take in one more round, whose raw `scores` may already be known."""
        if scores is None:
            model.add_round(round_, self._table, self.scores, self._n_jobs)
        else:
            self.scores = scores
        predictions = model.apply_link(self.scores, self._n_jobs)
        for gauge in self.gauges:
            self.history[gauge.name].append(
                gauge.measure(self.scores if gauge.takes_raw else predictions)
            )
