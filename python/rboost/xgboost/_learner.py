"""Drives the engine for one XGBoost-style model.

This stands beside `rboost._training.Run`, which fixes its data, parameters and evaluation sets at
the start. XGBoost's ``update``, ``boost`` and ``eval`` may bring others in any round.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from rboost import _core
from rboost._arrays import Array, Floats, Table
from rboost._calling import keep_temporaries
from rboost._dataset import Dataset
from rboost._interop.forest import Forest
from rboost._interop.schema import ForeignSchema
from rboost._interop.xgboost_objectives import XGBoostObjective
from rboost._params import Parameters, engine_params
from rboost.xgboost._matrix import DMatrix, QuantileDMatrix
from rboost.xgboost._metrics import bound_metric, metric_names
from rboost.xgboost._params import learning_rate, translated
from rboost.xgboost._start import starting_scores
from rboost.xgboost._task import Task

_CONVENTIONS = {"conventions": "xgboost"}


@dataclass
class _Followed:
    """A `DMatrix` whose scores are kept up to date, a round at a time."""

    info: dict[str, Array]
    table: Table
    scores: Floats
    n_rounds: int = 0
    metrics: dict[str, Callable[[Floats], float]] = field(default_factory=dict)
    metrics_key: tuple[Any, ...] | None = None


class Learner:
    """The trees, with what makes the next round and the next evaluation cheap.

    The model's link is whichever training needed last. `linked` gives the objective's own.
    """

    def __init__(self, model: _core.Model, schema: ForeignSchema) -> None:
        self.model = model
        self.schema = schema
        self._trainer: _core.Trainer | None = None
        self._run_key: tuple[Any, ...] = ()
        self._pending: list[Array] = []
        self._followed: WeakKeyDictionary[DMatrix, _Followed] = WeakKeyDictionary()

    @classmethod
    def starting(cls, task: Task, data: DMatrix, *, is_custom: bool) -> "Learner":
        """Make a model without trees."""
        start = starting_scores(task, data, is_custom=is_custom)
        link = "identity" if is_custom else _training_link(task, len(start))
        return cls(Forest(data.num_col(), start, link, []).to_model(), data._schema())

    def release(self) -> None:
        """Let go of the training data."""
        self._trainer, self._run_key = None, ()
        self._followed.clear()

    def grow(self, data: DMatrix, params: dict[str, Any], derivatives: list[Array] | None) -> None:
        """Add a round, on the objective's derivatives unless the user gives them, as (k, n)."""
        key = (data, data._info, derivatives is None, *_settled(params))
        if derivatives is not None and params.get("tree_method") == "exact":
            # XGBoost's exact method leaves out the rows whose hessian is negative.
            derivatives = [np.where(derivatives[1] < 0, 0, values) for values in derivatives]
        self._pending[:] = derivatives or ()
        trainer, self._trainer = self._trainer, None  # One that fails cannot go on.
        if trainer is None or not _are_same(key, self._run_key):
            trainer, self._run_key = self._start(data, params, derivatives is not None), key
        trainer.rounds(learning_rate(params), 1)
        self._trainer, self.model = trainer, trainer.model()

    def inputs(self, data: DMatrix) -> tuple[Table, Floats | None]:
        """Encode the features and the margin for the engine."""
        return self.schema.encode(data._features(self.schema)), self._margin(data)

    def scores(self, data: DMatrix, n_jobs: int | None) -> Floats:
        """Return the raw scores, of shape (k, n), for data that will be asked about again."""
        if (
            self._trainer is not None
            and self._run_key[0] is data
            and self._run_key[1] is data._info
        ):
            return self._trainer.scores()
        followed = self._follow(data, n_jobs)
        for round_ in range(followed.n_rounds, self.model.n_rounds):
            self.model.add_round(round_, followed.table, followed.scores, n_jobs)
            followed.n_rounds += 1
        return followed.scores

    def measure(
        self, data: DMatrix, task: Task, scores: Floats, n_jobs: int | None
    ) -> dict[str, float]:
        """Compute the built-in metrics from the data's raw `scores`."""
        followed, key = self._follow(data, n_jobs), _settled(task.params)
        names = metric_names(task)
        if names and not _are_same(key, followed.metrics_key):
            features, labels = data._features(self.schema), task.labels(data)
            own = Dataset(features, labels, data._row_weights(), qid=task.query_ids(data))
            followed.metrics = {name: bound_metric(task, name, own, n_jobs) for name in names}
            followed.metrics_key = key
        predictions = linked(scores, task.objective, n_jobs)
        return {name: followed.metrics[name](predictions) for name in names}

    def _follow(self, data: DMatrix, n_jobs: int | None) -> _Followed:
        if data not in self._followed or self._followed[data].info is not data._info:
            table, margin = self.inputs(data)
            scores = self.model.predict(table, 0, margin, True, n_jobs)
            self._followed[data] = _Followed(data._info, table, scores)
        return self._followed[data]

    def _margin(self, data: DMatrix) -> Floats | None:
        """In XGBoost a margin replaces the base score, to which rboost adds it."""
        given, base = data._info.get("base_margin"), np.array(self.model.base_score)
        if given is not None and given.shape[1] != len(base):
            raise ValueError(f"base_margin must have the shape {(data.num_row(), len(base))}")
        return None if given is None else np.ascontiguousarray((given - base).T)

    def _start(self, data: DMatrix, params: dict[str, Any], is_custom: bool) -> _core.Trainer:
        task, n_outputs, pending = Task(params), len(self.model.base_score), self._pending
        if isinstance(data, QuantileDMatrix) and data.max_bin is not None:
            if params.get("max_bin", data.max_bin) != data.max_bin:
                raise ValueError("max_bin differs from that of the QuantileDMatrix")
            params = params | {"max_bin": data.max_bin}
        own, features = translated(params, task.max_delta_step), data._features(self.schema)
        objective: str | _core.Callback
        if is_custom:  # The user's function has applied any weights.
            keep_temporaries(data.num_row() * n_outputs)
            link, train = "identity", Dataset(features, np.zeros(data.num_row()))
            objective = _core.Callback(
                lambda *_: (pending[0], pending[1]), json.dumps(link), [0.0] * n_outputs, False
            )
        else:
            link, objective = _training_link(task, n_outputs), json.dumps(task.loss())
            weights, ids = task.training_weights(data), task.query_ids(data)
            train = Dataset(features, task.labels(data), weights, qid=ids)
        model = self.model
        if Forest.of(model.truncated(0)).link != link:
            model = Forest.of(model)._replace(link=link).to_model()
        table, margin = self.inputs(data)
        scores = model.predict(table, model.n_rounds, margin, True, own.n_jobs)
        settings = json.dumps(json.loads(engine_params(own, self.schema)) | _CONVENTIONS)
        bins = self._bins(data, train, own, settings)
        return _core.Trainer(bins, train._targets, objective, settings, (model, scores), own.n_jobs)

    def _bins(self, data: DMatrix, train: Dataset, own: Parameters, settings: str) -> _core.Bins:
        """Bin the data, unless it has the same bins from its last training."""
        weights = None if train._weights is None else train._weights.tobytes()
        key = (own.tree_method, own.max_bin, self.schema, weights)
        if data._binned is None or data._binned[0] != key:
            data._binned = None  # Free the old bins first.
            table = self.schema.encode(train._features, training=True)
            bins = _core.Bins(table, self.schema.n_levels(), train._targets, settings, own.n_jobs)
            data._binned = key, bins
        return data._binned[1]


def _settled(params: dict[str, Any]) -> tuple[Any, ...]:
    """List the names and values that a trainer or a bound metric depends on."""
    return tuple(part for item in params.items() if item[0] != "learning_rate" for part in item)


def _are_same(key: tuple[Any, ...], other: tuple[Any, ...] | None) -> bool:
    """Compare by identity, since a user's values may not have a plain equality."""
    return other is not None and list(map(id, key)) == list(map(id, other))


def linked(scores: Floats, objective: XGBoostObjective, n_jobs: int | None) -> Floats:
    """Turn raw scores into the objective's predictions."""
    return _link_model(objective.link(len(scores)), len(scores)).apply_link(scores, n_jobs)


@lru_cache
def _link_model(link: str, n_outputs: int) -> _core.Model:
    return Forest(1, np.zeros(n_outputs), link, []).to_model()


def _training_link(task: Task, n_outputs: int) -> str:
    return "logit" if task.name == "binary:logitraw" else task.objective.link(n_outputs)
