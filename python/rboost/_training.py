"""One fit, a round at a time."""

import json
from dataclasses import replace
from typing import Any

from rboost import _core
from rboost._custom import BoundObjective, Objective
from rboost._dataset import Dataset
from rboost._evaluation import Evaluation
from rboost._fitted import Fitted, History
from rboost._messages import blaming, warn
from rboost._metrics import gauges
from rboost._params import Parameters, base_scores, engine_params
from rboost._schema import Schema
from rboost._stopping import Stopping
from rboost.objectives import Builtin


class BareCallable(Objective):
    """A function given as the objective, whose derivatives are used at their own scale."""


class Run:
    """A fit in progress. `params` are checked ones, and `previous` is the fit to resume."""

    def __init__(
        self,
        params: Parameters,
        train: Dataset,
        eval_sets: dict[str, Dataset],
        previous: Fitted | None,
    ) -> None:
        if not eval_sets and params.early_stopping_rounds is not None:
            raise ValueError("early_stopping_rounds needs an evaluation set: pass eval_set= to fit")
        if not eval_sets and params.target_loss is not None:
            eval_sets = {"train": train}
        self.params = params
        self._train = train
        self._objective = read_objective(params.objective, train)
        self._engine_objective = self._bind_objective()
        self.schema, bins = _bins(train, params, previous)
        self._trainer = self._start(bins, previous)
        self.n_rounds = self._trainer.model().n_rounds

        self.evaluations = {name: self._evaluation(name, data) for name, data in eval_sets.items()}
        self.history: History = {name: each.history for name, each in self.evaluations.items()}
        self._watched = next(reversed(self.evaluations.values()), None)
        self.stopping = Stopping(params, self._watched.gauges if self._watched else [])
        if previous is not None:
            self._replay(previous)

    def step(self, learning_rate: float) -> None:
        """Add a round, and measure it."""
        self._trainer.round(learning_rate)
        if self._watched is not None:
            last = self._trainer.last_round()
            for evaluation in self.evaluations.values():
                known = self._trainer.scores() if evaluation.data is self._train else None
                evaluation.advance(last, 0, known)
            self.stopping.observe(self.n_rounds, self._watched.history)
        self.n_rounds += 1

    def best_gain(self) -> float:
        """Find the largest gain among the last round's splits."""
        last = self._trainer.last_round()
        return max((float(last.tree(at)["gain"].max()) for at in range(last.n_trees)), default=0.0)

    def snapshot(self) -> Fitted:
        """Return every finished round, as an interrupted fit keeps them."""
        history = {
            name: {metric: values[: self.n_rounds] for metric, values in metrics.items()}
            for name, metrics in self.history.items()
        }
        best = self.stopping.best_iteration
        best = None if best is None or not self.n_rounds else min(best, self.n_rounds - 1)
        return Fitted(self._trainer.model().truncated(self.n_rounds), self.schema, history, best)

    def result(self, best_iteration: int | None) -> Fitted:
        """Return the finished fit, without the rounds after the best."""
        fitted = replace(self.snapshot(), best_iteration=best_iteration)
        self._warn_if_too_light(fitted.model)
        if best_iteration is None:
            return fitted
        return replace(fitted, model=fitted.model.truncated(best_iteration + 1))

    def _bind_objective(self) -> str | _core.Callback:
        """Give the objective the engine's form, and warn of extra columns that nothing takes."""
        params, objective, train = self.params, self._objective, self._train
        unused = set(train._extra)
        if params.eval_metric is not None:  # This refuses a misspelt metric in any fit, too.
            for gauge in gauges(params.eval_metric, objective, train, params.n_jobs):
                unused -= gauge.columns_used
        for_engine: str | _core.Callback
        if isinstance(objective, Builtin):
            for_engine = json.dumps(objective.to_dict())
        else:
            bound = BoundObjective(objective, train)
            for_engine = bound.to_engine(rescale=not isinstance(objective, BareCallable))
            unused -= bound.columns_used()
        if unused:
            warn(
                f"no loss or metric takes the extra columns {sorted(unused)}; "
                "an exposure goes in base_margin, as its log"
            )
        return for_engine

    def _start(self, bins: _core.Bins, previous: Fitted | None) -> _core.Trainer:
        params, train = self.params, self._train
        origin: Any = (base_scores(params), train._margin)
        if previous is not None:
            model, tables = previous.model, train._tables(self.schema)
            scores = tables.predict(model, model.n_rounds, train._margin, True, params.n_jobs)
            origin = (model, scores)
        settings = engine_params(params, self.schema)
        return _core.Trainer(
            bins, train._targets, self._engine_objective, settings, origin, params.n_jobs
        )

    def _evaluation(self, name: str, data: Dataset) -> Evaluation:
        params, model = self.params, self._trainer.model()
        with blaming(name):
            if isinstance(self._engine_objective, str):
                _core.check_labels(self._engine_objective, data._targets, len(model.base_score))
            bound = gauges(params.eval_metric, self._objective, data, params.n_jobs)
            for gauge in bound:
                gauge.check_labels(len(model.base_score), len(data))
            evaluation = Evaluation(name, data, bound, params.n_jobs)
            # The trainer has the training data's scores, though not those of earlier rounds.
            if data is not self._train or self.n_rounds:
                evaluation.start(model, self.schema)
        on_train = gauges(params.eval_metric, self._objective, self._train, params.n_jobs)
        used = {column for gauge in on_train for column in gauge.columns_used}
        if lacking := (used & self._train._extra.keys()) - data._extra.keys():
            warn(f"{name!r} lacks the extra columns {sorted(lacking)}: use a Dataset")
        return evaluation

    def _replay(self, previous: Fitted) -> None:
        """Measure the earlier rounds afresh, since the sets and metrics may be new."""
        if self._watched is None:
            return
        # Rounds that an earlier fit settled on are never dropped.
        settled = self.n_rounds - 1 if previous.best_iteration is None else previous.best_iteration
        for round_ in range(self.n_rounds):
            for evaluation in self.evaluations.values():
                evaluation.advance(previous.model, round_)
            if round_ >= settled:
                self.stopping.observe(round_, self._watched.history)

    def _warn_if_too_light(self, model: _core.Model) -> None:
        least = self.params.min_child_weight
        for index in range(model.n_trees):
            cover = model.tree(index)["cover"]
            if len(cover) > 1 or cover[0] >= 2 * least:
                return
        labels = self._train._labels
        if model.n_trees and (labels != labels[0]).any():
            warn(
                f"no split was made: the hessians, times any sample_weight, sum to "
                f"{cover[0]:.3g}, but each child needs min_child_weight={least:g}. Scale the "
                "weights or the loss up, or lower min_child_weight and reg_lambda. A loss with no "
                "slope, such as a step function, gives no split at any scale"
            )


def read_objective(objective: Any, train: Dataset) -> Builtin | Objective:
    """Turn the `objective` parameter into an object."""
    if isinstance(objective, str):
        return Builtin.named(objective)
    if isinstance(objective, Builtin | Objective):
        return objective
    if callable(objective) and not isinstance(objective, type):
        return BareCallable(gradient=objective, n_outputs=train._labels[0].size)
    raise TypeError(
        "objective must be a name, an object from rboost.objectives, a function or an "
        f"rboost.Objective, got {objective!r}"
    )


def _bins(train: Dataset, params: Parameters, previous: Fitted | None) -> tuple[Schema, _core.Bins]:
    """Bin the training data, unless it has the same bins from its last fit."""
    categorical = list(params.categorical_features or ())
    key = (params.tree_method, params.max_bin, categorical)
    kept = train._binned
    if kept is not None and kept[0] == key and (previous is None or kept[1] == previous.schema):
        return kept[1], kept[2]
    train._binned = kept = None  # Free the old bins first.
    if previous is None:
        schema, tables = train._learn(categorical)
    else:
        schema, tables = previous.schema, train._tables(previous.schema, training=True)
    bins = train._bin(tables, schema, engine_params(params, schema), params.n_jobs)
    if previous is None:
        train._binned = (key, schema, bins)
    return schema, bins
