"""Evaluation sets, scored after each round."""

import json
from collections.abc import Mapping
from contextlib import nullcontext
from functools import cached_property
from typing import Any

from rboost import _core
from rboost._arrays import Floats, as_rows
from rboost._custom import Objective
from rboost._dataset import Dataset
from rboost._learner import Learner, Origin
from rboost._messages import blaming, warn
from rboost._metrics import gauges
from rboost._params import Parameters
from rboost._tables import Tables
from rboost.objectives import Builtin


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


def check_labels(
    objective: Builtin | Objective, data: Dataset, n_outputs: int | None, n_jobs: int | None
) -> None:
    """Refuse labels outside a built-in objective's domain, or for another number of outputs."""
    if isinstance(objective, Builtin):
        _core.check_labels(json.dumps(objective._to_dict()), data._targets, n_outputs, n_jobs)


class Evaluation:
    """One evaluation set's running scores, from `origin` on. A `learner` on these rows has them."""

    def __init__(
        self,
        data: Dataset,
        origin: Origin,
        name: str,
        params: Parameters,
        objective: Builtin | Objective,
        learner: Learner | None,
    ) -> None:
        self._data, self._origin, self._name, self._learner = data, origin, name, learner
        self._n_jobs = params.n_jobs
        n_outputs = len(origin.model.base_score)
        with blaming(name):
            check_labels(objective, data, n_outputs, params.n_jobs)
            self._gauges = gauges(params.eval_metric, objective, data, params.n_jobs)
            for gauge in self._gauges:
                gauge.check_labels(n_outputs, len(data))
            if learner is None:
                self._scores = self._scores_after(origin.model.n_rounds)

    def directions(self) -> dict[str, bool]:
        """Name the metrics, and say of each whether greater is better."""
        return {gauge.name: gauge.greater_is_better for gauge in self._gauges}

    def replay(self) -> list[list[float]]:
        """Return the metrics' values after each round of the origin."""
        model, scores, values = self._origin.model, self._scores_after(0), []
        for round_ in range(model.n_rounds):
            self._tables.add_round(model, round_, scores, self._n_jobs)
            values.append(self._measure(scores))
        return values

    def advance(self, last_round: _core.Model) -> list[float]:
        """Take in one more round, and return the metrics' values."""
        if self._learner is not None:
            return self._measure(self._learner.scores())
        self._tables.add_round(last_round, 0, self._scores, self._n_jobs)
        return self._measure(self._scores)

    def predict(self, model: _core.Model, n_rounds: int) -> Floats:
        """Predict these rows from the first rounds."""
        margin = self._data._margin
        return as_rows(self._tables.predict(model, n_rounds, margin, False, self._n_jobs))

    @cached_property
    def _tables(self) -> Tables:
        return self._data._tables(self._origin.schema)

    def _scores_after(self, n_rounds: int) -> Floats:
        model, margin = self._origin.model, self._data._margin
        return self._tables.predict(model, n_rounds, margin, True, self._n_jobs)

    def _measure(self, scores: Floats) -> list[float]:
        predictions = self._origin.model.apply_link(scores, self._n_jobs)
        values = []
        for gauge in self._gauges:
            with blaming(self._name) if gauge.is_builtin else nullcontext():
                values.append(gauge.measure(scores if gauge.takes_raw else predictions))
        return values
