"""One fit, a round at a time."""

import time
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, TypeVar

from rboost import _core
from rboost._arrays import is_dask
from rboost._custom import Objective
from rboost._dataset import Dataset
from rboost._evaluation import Evaluation
from rboost._fitted import Fitted, History
from rboost._learner import Learner, Origin, read_objective
from rboost._messages import warn
from rboost._params import Parameters
from rboost._stopping import Stopping

_Part = TypeVar("_Part", Learner, Evaluation)


class Run:
    """A fit in progress. `params` are checked ones, and `previous` is the fit to resume."""

    # Rounds that nothing watches go to the engine together, about this long at a time.
    _STRIDE_SECONDS = 0.005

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
        objective = read_objective(params.objective, train)
        resumed = None if previous is None else Origin(previous.model, previous.schema)
        self._learner = self._build(Learner, train, resumed, params, objective)
        origin = self._learner.origin()
        self.n_rounds = origin.model.n_rounds
        self._last_round = origin.model.last_round()

        self._may_stride = not eval_sets and not isinstance(objective, Objective)
        self._stride = 1

        self.evaluations: dict[str, Evaluation] = {}
        self.history: History = {}
        directions = {}
        metric_columns = self._learner.metric_columns() if eval_sets else set()
        for name, data in eval_sets.items():
            learner = self._learner if data is train else None
            evaluation = self._build(Evaluation, data, origin, name, params, objective, learner)
            self.evaluations[name], directions = evaluation, evaluation.directions()
            self.history[name] = {metric: [] for metric in directions}
            if lacking := metric_columns - data._extra.keys():
                warn(f"{name!r} lacks the extra columns {sorted(lacking)}: use a Dataset")
        self._watched = next(reversed(self.history.values()), {})
        self.stopping = Stopping(params, directions)
        if previous is not None:
            self._replay(previous.best_iteration)
            if self.n_rounds >= params.n_estimators:
                warn(
                    f"resume=True adds no round: the model has {self.n_rounds} already, and "
                    f"n_estimators={params.n_estimators} counts those too. Raise it to train on"
                )

    def step(self, learning_rate: float, is_watched: bool) -> None:
        """Add a round, and measure it. Unless `is_watched`, add several if they are brief."""
        count = min(self._stride, self.params.n_estimators - self.n_rounds)
        began = time.perf_counter()
        self._last_round = self._learner.rounds(learning_rate, count)
        if self._may_stride and not is_watched:
            self._stride = 1 + int(count * self._STRIDE_SECONDS / (time.perf_counter() - began))
        for name, evaluation in self.evaluations.items():
            self._record(name, evaluation.advance(self._last_round))
        self.stopping.observe(self.n_rounds, self._watched)
        self.n_rounds += count

    def best_gain(self) -> float:
        """Find the largest gain among the last round's splits."""
        last = self._last_round
        return max((float(last.tree(at)["gain"].max()) for at in range(last.n_trees)), default=0.0)

    def snapshot(self) -> Fitted:
        """Return every finished round, as an interrupted fit keeps them."""
        history = {
            name: {metric: values[: self.n_rounds] for metric, values in metrics.items()}
            for name, metrics in self.history.items()
        }
        best = self.stopping.best_iteration
        best = None if best is None or not self.n_rounds else min(best, self.n_rounds - 1)
        model, schema = self._learner.origin()
        return Fitted(model.truncated(self.n_rounds), schema, history, best)

    def result(self, best_iteration: int | None) -> Fitted:
        """Return the finished fit, without the rounds after the best."""
        fitted = replace(self.snapshot(), best_iteration=best_iteration)
        self._warn_if_too_light(fitted.model)
        if best_iteration is None:
            return fitted
        return replace(fitted, model=fitted.model.truncated(best_iteration + 1))

    def _build(self, kind: type[_Part], data: Dataset, *arguments: Any) -> _Part:
        """Make a part of the fit where its rows are."""
        return kind(data, *arguments)

    def _record(self, name: str, values: list[float]) -> None:
        for series, value in zip(self.history[name].values(), values, strict=True):
            series.append(value)

    def _replay(self, best_iteration: int | None) -> None:
        """Measure the earlier rounds afresh, since the sets and metrics may be new."""
        for name, evaluation in self.evaluations.items():
            for values in evaluation.replay():
                self._record(name, values)
        # Rounds that an earlier fit settled on are never dropped.
        settled = max(0, self.n_rounds - 1) if best_iteration is None else best_iteration
        for round_ in range(settled, self.n_rounds):
            self.stopping.observe(round_, self._watched)

    def _warn_if_too_light(self, model: _core.Model) -> None:
        least = self.params.min_child_weight
        for index in range(model.n_trees):
            cover = model.tree(index)["cover"]
            if len(cover) > 1 or cover[0] >= 2 * least:
                return
        if model.n_trees and self._learner.labels_vary():
            warn(
                f"no split was made: the hessians, times any sample_weight, sum to "
                f"{cover[0]:.3g}, but each child needs min_child_weight={least:g}. Scale the "
                "weights or the loss up, or lower min_child_weight and reg_lambda. A loss with no "
                "slope, such as a step function, gives no split at any scale"
            )


def start_run(
    resources: ExitStack,
    params: Parameters,
    train: Dataset,
    eval_sets: dict[str, Dataset],
    previous: Fitted | None,
) -> Run:
    """Start a fit. Closing `resources` frees whatever it holds on a cluster."""
    if not any(map(is_dask, (train, *eval_sets.values()))):
        return Run(params, train, eval_sets, previous)
    from rboost._dask.run import ClusterRun

    return ClusterRun(resources, params, train, eval_sets, previous)
