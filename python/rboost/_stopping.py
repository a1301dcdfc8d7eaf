"""Early stopping, and stopping at a target."""

import math

from rboost._params import Parameters


class Stopping:
    """Watches the last of some metrics, round after round, if the parameters ask for that.

    `directions` says for each metric whether greater is better.
    """

    def __init__(self, params: Parameters, directions: dict[str, bool]) -> None:
        self._patience = params.early_stopping_rounds
        self._target = params.target_loss
        self._is_wanted = self._patience is not None or self._target is not None
        if self._is_wanted and not directions:
            raise ValueError(
                "early_stopping_rounds and target_loss need a metric, and this objective has no "
                "loss: set eval_metric, or use rboost.Objective(loss=...)"
            )
        self._directions = directions
        self._best_loss = math.inf
        self.best_iteration: int | None = None
        self.should_stop = False

    def observe(self, round_: int, history: dict[str, list[float]]) -> None:
        """Take in a round, counted from 0, from the watched set's history."""
        if not self._is_wanted:
            return
        name, greater_is_better = next(reversed(self._directions.items()))
        value = history[name][round_]
        if math.isnan(value):
            raise ValueError(
                f"the metric {name!r} is NaN in round {round_}, so it cannot stop the fit"
            )
        sign = -1.0 if greater_is_better else 1.0
        loss = sign * value
        self.should_stop = self._target is not None and loss <= sign * self._target
        if self._patience is not None:
            # Infinite values rank no rounds, so they must not cut the model back to its first.
            if self.best_iteration is None or loss < self._best_loss or self._best_loss == math.inf:
                self.best_iteration, self._best_loss = round_, loss
            self.should_stop |= round_ - self.best_iteration >= self._patience
