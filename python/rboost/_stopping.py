"""Early stopping, and stopping at a target."""

import math

from rboost._metrics import Gauge
from rboost._params import Parameters


class Stopping:
    """Watches one metric's values, round after round."""

    def __init__(self, params: Parameters, gauge: Gauge) -> None:
        self._name = gauge.name
        self._sign = -1.0 if gauge.greater_is_better else 1.0
        self._patience = params.early_stopping_rounds
        self._target = params.target_loss
        self._best_loss = math.inf
        self.best_iteration: int | None = None
        self.should_stop = False

    def observe(self, round_: int, value: float) -> None:
        """Take the metric's value after a round, counted from 0."""
        if math.isnan(value):
            raise ValueError(
                f"the metric {self._name!r} is NaN in round {round_}, so it cannot stop the fit"
            )
        loss = self._sign * value
        self.should_stop = self._target is not None and loss <= self._sign * self._target
        if self._patience is not None:
            if self.best_iteration is None or loss < self._best_loss:
                self.best_iteration, self._best_loss = round_, loss
            self.should_stop |= round_ - self.best_iteration >= self._patience
