"""The part of a fit that touches the training rows."""

import json
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rboost import _core
from rboost._arrays import Floats
from rboost._custom import BoundObjective, Objective
from rboost._dataset import Dataset
from rboost._messages import warn
from rboost._metrics import gauges
from rboost._params import Parameters, base_scores, engine_params
from rboost._schema import Schema
from rboost.objectives import Builtin


class Origin(NamedTuple):
    """The rounds so far, and their features."""

    model: _core.Model
    schema: Schema


class BareCallable(Objective):
    """A function given as the objective, whose derivatives are used at their own scale."""


def read_objective(objective: Any, train: Dataset) -> Builtin | Objective:
    """Turn the `objective` parameter into an object."""
    if isinstance(objective, str):
        return Builtin._named(objective)
    if isinstance(objective, Builtin | Objective):
        return objective
    if callable(objective) and not isinstance(objective, type):
        return BareCallable(gradient=objective, n_outputs=train._n_label_columns)
    raise TypeError(
        "objective must be a name, an object from rboost.objectives, a function or an "
        f"rboost.Objective, got {objective!r}"
    )


class Learner:
    """Bins the rows and grows rounds on them, from the start or from `origin`."""

    def __init__(
        self,
        train: Dataset,
        origin: Origin | None,
        params: Parameters,
        objective: Builtin | Objective,
    ) -> None:
        self._train, self._params, self._objective = train, params, objective
        for_engine, bound = self._bind_objective()
        self._schema, bins = _bins(train, params, None if origin is None else origin.schema)
        start: Any = (base_scores(params), train._margin)
        if origin is not None:
            model, tables = origin.model, train._tables(self._schema)
            scores = tables.predict(model, model.n_rounds, train._margin, True, params.n_jobs)
            start = (model, scores)
        settings = engine_params(params, self._schema)
        trainer_from = partial(_core.Trainer, bins, train._targets, for_engine, settings)
        self._trainer = trainer_from(start, params.n_jobs)
        if bound and origin is None and params.base_score is None:
            solved = self._trainer.model().base_score
            if (sloping := bound.sloping_start(np.array(solved)).tolist()) != solved:
                self._trainer = trainer_from((sloping, train._margin), params.n_jobs)

    def origin(self) -> Origin:
        """Return the model as it stands."""
        return Origin(self._trainer.model(), self._schema)

    def rounds(self, learning_rate: float, count: int) -> _core.Model:
        """Add rounds, and return the last alone."""
        return self._trainer.rounds(learning_rate, count)

    def scores(self) -> Floats:
        """Return the rows' raw scores."""
        return self._trainer.scores()

    def metric_columns(self) -> set[str]:
        """Name the extra columns that the metrics take from these rows."""
        params, train = self._params, self._train
        bound = gauges(params.eval_metric, self._objective, train, params.n_jobs)
        return {column for gauge in bound for column in gauge.columns_used} & train._extra.keys()

    def labels_vary(self) -> bool:
        """Whether any two rows differ in their labels."""
        labels = self._train._labels
        found = self._train._team.gather((labels[0], (labels != labels[0]).any()))
        return any(varies or (first != labels[0]).any() for first, varies in found)

    def _bind_objective(self) -> tuple[str | _core.Callback, BoundObjective | None]:
        """Give the objective the engine's form, and warn of extra columns that nothing takes."""
        objective, unused = self._objective, set(self._train._extra)
        if self._params.eval_metric is not None:  # This refuses a misspelt metric in any fit, too.
            unused -= self.metric_columns()
        for_engine: str | _core.Callback
        bound = None
        if isinstance(objective, Builtin):
            for_engine = json.dumps(objective._to_dict())
        else:
            bound = BoundObjective(objective, self._train)
            for_engine = bound.to_engine(rescale=not isinstance(objective, BareCallable))
            unused -= bound.columns_used()
        if unused:
            warn(
                f"no loss or metric takes the extra columns {sorted(unused)}; "
                "an exposure goes in base_margin, as its log"
            )
        return for_engine, bound


def _bins(train: Dataset, params: Parameters, known: Schema | None) -> tuple[Schema, _core.Bins]:
    """Bin the training data, unless it has the same bins from its last fit."""
    categorical = list(params.categorical_features or ())
    key = (params.tree_method, params.max_bin, categorical)
    if known is not None and (added := known.marked(categorical) - known.levels.keys()):
        raise ValueError(
            f"cannot resume: categorical_features lists column {min(added)}, "
            "which the model's earlier rounds do not read as categories"
        )
    kept = train._binned
    if kept is not None and kept[0] == key and (known is None or kept[1] == known):
        return kept[1], kept[2]
    train._binned = kept = None  # Free the old bins first.
    if known is None:
        schema, tables = train._learn(categorical)
    else:
        schema, tables = known, train._tables(known, training=True)
    bins = train._bin(tables, schema, engine_params(params, schema), params.n_jobs)
    if known is None:
        train._binned = (key, schema, bins)
    return schema, bins
