"""One fit, a round at a time."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rboost import _core
from rboost._custom import BoundObjective, Objective
from rboost._dataset import Dataset
from rboost._evaluation import Evaluation
from rboost._fitted import Fitted
from rboost._messages import warn
from rboost._metrics import gauges
from rboost._params import Parameters, base_scores, engine_params
from rboost._schema import Schema
from rboost._stopping import Stopping
from rboost.objectives import Builtin


class Run:
    """A fit in progress. `params` are checked ones, and `previous` is the fit to resume."""

    def __init__(
        self,
        params: Parameters,
        train: Dataset,
        eval_sets: dict[str, Dataset],
        previous: Fitted | None,
    ) -> None:
        self.params = params
        self._train = train
        if not eval_sets and params.early_stopping_rounds is not None:
            raise ValueError("early_stopping_rounds needs an evaluation set: pass eval_set= to fit")
        if not eval_sets and params.target_loss is not None:
            eval_sets = {"train": train}
        objective = _read_objective(params.objective, train)
        # Binding them to the training data too refuses a misspelt metric in any fit.
        used = (
            {
                name
                for gauge in gauges(params.eval_metric, objective, train, params.n_jobs)
                for name in gauge.columns_used
            }
            if params.eval_metric is not None
            else set()
        )
        engine_objective: str | _core.Callback
        if isinstance(objective, Builtin):
            engine_objective = json.dumps(objective.to_dict())
        else:
            bound = BoundObjective(objective, train)
            engine_objective = bound.to_engine(rescale=objective is params.objective)
            used |= bound.columns_used()
        if unused := sorted(train._extra.keys() - used):
            warn(
                f"no loss or metric takes the extra columns {unused}; "
                "an exposure goes in base_margin, as its log"
            )

        self.schema, bins = _bins(train, params, previous)
        origin: Any = (base_scores(params), train._margin)
        if previous is not None:
            table = self.schema.encode(train._features)
            scores = previous.model.predict(
                table, previous.model.n_rounds, train._margin, True, params.n_jobs
            )
            origin = (previous.model, scores)
        settings = engine_params(params, self.schema)
        self._trainer = _core.Trainer(
            bins, train._targets, engine_objective, settings, origin, params.n_jobs
        )
        model = self._trainer.model()
        self.n_rounds = model.n_rounds

        self.evaluations: dict[str, Evaluation] = {}
        for name, data in eval_sets.items():
            with _blaming(name):
                if isinstance(engine_objective, str):
                    _core.check_labels(engine_objective, data._targets, len(model.base_score))
                bound_gauges = gauges(params.eval_metric, objective, data, params.n_jobs)
                self.evaluations[name] = Evaluation(
                    data, bound_gauges, model, self.schema, params.n_jobs
                )
        self._stopping = self._make_stopping()
        if previous is not None:
            self._replay(previous)

    @property
    def is_finished(self) -> bool:
        """Whether the round count, early stopping or the target has ended the fit."""
        stopped = self._stopping is not None and self._stopping.should_stop
        return stopped or self.n_rounds >= self.params.n_estimators

    def step(self) -> None:
        """Add a round, and measure it."""
        self._trainer.round(self.params.learning_rate)
        if self.evaluations:
            model = self._trainer.model()
            for evaluation in self.evaluations.values():
                known = self._trainer.scores() if evaluation.data is self._train else None
                evaluation.advance(model, self.n_rounds, known)
            self._observe(self.n_rounds)
        self.n_rounds += 1

    def snapshot(self) -> Fitted:
        """Return every finished round, as an interrupted fit keeps them."""
        history = {
            name: {metric: values[: self.n_rounds] for metric, values in evaluation.history.items()}
            for name, evaluation in self.evaluations.items()
        }
        best = None if self._stopping is None else self._stopping.best_iteration
        best = None if best is None else min(best, self.n_rounds - 1)
        return Fitted(self._trainer.model().truncated(self.n_rounds), self.schema, history, best)

    def result(self) -> Fitted:
        """Return the finished fit, without the rounds after the best."""
        fitted = self.snapshot()
        self._warn_if_too_light(fitted.model)
        if fitted.best_iteration is None:
            return fitted
        model = fitted.model.truncated(fitted.best_iteration + 1)
        return Fitted(model, fitted.schema, fitted.history, fitted.best_iteration)

    def _make_stopping(self) -> Stopping | None:
        if self.params.early_stopping_rounds is None and self.params.target_loss is None:
            return None
        watched = [*self.evaluations.values()][-1].gauges
        if not watched:
            raise ValueError(
                "early_stopping_rounds and target_loss need a metric, and this objective has no "
                "loss: set eval_metric, or use rboost.Objective(loss=...)"
            )
        return Stopping(self.params, watched[-1])

    def _observe(self, round_: int) -> None:
        if self._stopping is not None:
            watched = [*self.evaluations.values()][-1]
            self._stopping.observe(round_, watched.history[watched.gauges[-1].name][round_])

    def _replay(self, previous: Fitted) -> None:
        """Measure the earlier rounds afresh, since the sets and metrics may be new."""
        # Rounds that an earlier fit settled on are never dropped.
        settled = self.n_rounds - 1 if previous.best_iteration is None else previous.best_iteration
        for round_ in range(self.n_rounds if self.evaluations else 0):
            for evaluation in self.evaluations.values():
                evaluation.advance(previous.model, round_)
            if round_ >= settled:
                self._observe(round_)

    def _warn_if_too_light(self, model: _core.Model) -> None:
        least = self.params.min_child_weight
        for index in range(model.n_trees):
            cover = model.tree(index)["cover"]
            if len(cover) > 1 or cover[0] >= 2 * least:
                return
        if model.n_trees and np.ptp(self._train._labels) > 0:
            warn(
                f"no split was made: the hessians, times any sample_weight, sum to "
                f"{cover[0]:.3g}, but each child needs min_child_weight={least:g}. Scale the "
                "weights or the loss up, or lower min_child_weight and reg_lambda"
            )


def _read_objective(objective: Any, train: Dataset) -> Builtin | Objective:
    if isinstance(objective, str):
        return Builtin.named(objective)
    if isinstance(objective, Builtin | Objective):
        return objective
    if callable(objective) and not isinstance(objective, type):
        return Objective(gradient=objective, n_outputs=train._labels[0].size)
    raise TypeError(
        "objective must be a name, an object from rboost.objectives, a function or an "
        f"rboost.Objective, got {objective!r}"
    )


def _bins(train: Dataset, params: Parameters, previous: Fitted | None) -> tuple[Schema, _core.Bins]:
    """Bin the training data, unless it has the same bins from its last fit."""
    categorical = list(params.categorical_features or ())
    settings = (params.tree_method, params.max_bin, categorical)
    kept = train._binned
    if (
        kept is not None
        and kept[0] == settings
        and (previous is None or kept[1] == previous.schema)
    ):
        return kept[1], kept[2]
    train._binned = kept = None  # Free the old bins first.
    if previous is None:
        schema, table = Schema.learn(train._features, categorical)
    else:
        schema, table = previous.schema, previous.schema.encode(train._features, training=True)
    bins = _core.Bins(
        table, schema.n_levels(), train._targets, engine_params(params, schema), params.n_jobs
    )
    if previous is None:
        train._binned = (settings, schema, bins)
    return schema, bins


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise type(error)(f"in the evaluation set {name!r}: {error}") from None
