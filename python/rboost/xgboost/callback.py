"""XGBoost's callbacks."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from rboost._core import write_whole
from rboost._messages import unknown
from rboost._scalars import whole

__all__ = [
    "EarlyStopping",
    "EvaluationMonitor",
    "LearningRateScheduler",
    "TrainingCallback",
    "TrainingCheckPoint",
]

_Log: TypeAlias = dict[str, dict[str, list[Any]]]
# The names with which a metric rises, unless `maximize` says otherwise.
_RISING = ("auc", "pre", "map", "ndcg")


class TrainingCallback:
    """The methods that `train` and `cv` call. Override those you need.

    `evals_log` has a list for each data set and metric: of values, or in `cv` of (mean, std).
    """

    EvalsLog: TypeAlias = _Log

    def before_training(self, model: Any) -> Any:
        """Set up, and return the model."""
        return model

    def after_training(self, model: Any) -> Any:
        """Return the final model."""
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: _Log) -> bool:
        """Return True to stop before this round."""
        return False

    def after_iteration(self, model: Any, epoch: int, evals_log: _Log) -> bool:
        """Return True to stop after this round."""
        return False


@dataclass(eq=False)
class LearningRateScheduler(TrainingCallback):
    """After each round, set the rate for the next from a function of the round, or a list."""

    learning_rates: Callable[[int], float] | Sequence[float]

    def after_iteration(self, model: Any, epoch: int, evals_log: _Log) -> bool:
        """Set the rate."""
        rates = self.learning_rates
        model.set_param("learning_rate", rates(epoch) if callable(rates) else rates[epoch])
        return False


@dataclass(eq=False)
class EarlyStopping(TrainingCallback):
    """Stop after `rounds` rounds that do not beat the best by more than `min_delta`.

    Parameters
    ----------
    metric_name, data_name : str, optional
        What to watch. By default the last of each.
    maximize : bool, optional
        By default, whether the metric's name starts as one of XGBoost's rising ones.
    save_best : bool
        Drop the rounds after the best.
    """

    rounds: int
    _: KW_ONLY
    metric_name: str | None = None
    data_name: str | None = None
    maximize: bool | None = None
    save_best: bool | None = False
    min_delta: float = 0.0

    def before_training(self, model: Any) -> Any:
        """Forget any earlier training."""
        if self.min_delta < 0:
            raise ValueError(f"min_delta must be at least 0, got {self.min_delta}")
        self._first_round: int = model.num_boosted_rounds()
        self._best: tuple[int, float] | None = None
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: _Log) -> bool:
        """Note the best round in the model's attributes."""
        if not evals_log:
            raise ValueError("early stopping needs at least 1 validation dataset, with a metric")
        metrics = evals_log[_chosen("data_name", self.data_name, evals_log)]
        name = _chosen("metric_name", self.metric_name, metrics)
        score, round_ = _latest(metrics[name])[0], self._first_round + epoch
        rises = self.maximize
        if rises is None:
            rises = name.startswith(_RISING) and name != "mape"
        if self._best is None or (score - self._best[1]) * (1 if rises else -1) > self.min_delta:
            self._best = round_, score
            model.set_attr(best_iteration=round_, best_score=score)
        return round_ - self._best[0] >= max(self.rounds, 1)

    def after_training(self, model: Any) -> Any:
        """Drop the later rounds, if asked."""
        if self.save_best and self._best is not None:
            model = model[: self._best[0] + 1]
            model.set_attr(best_iteration=self._best[0], best_score=self._best[1])
        return model


@dataclass(eq=False)
class EvaluationMonitor(TrainingCallback):
    """Print the metrics every `period` rounds, and after the last."""

    rank: int = 0
    period: int = 1
    show_stdv: bool = False
    logger: Callable[[str], None] = print

    def before_training(self, model: Any) -> Any:
        """Forget any earlier training."""
        whole("period", self.period, 1)
        self._unprinted: str | None = None
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: _Log) -> bool:
        """Print, if it is time."""
        words = [f"[{epoch}]"]
        for data, metrics in evals_log.items():
            for name, values in metrics.items():
                shown = _latest(values)[: 2 if self.show_stdv else 1]
                words.append(f"{data}-{name}:" + "+".join(f"{value:.5f}" for value in shown))
        self._unprinted = "\t".join(words) if evals_log and self.rank == 0 else None
        if epoch % self.period == 0:
            self._flush()
        return False

    def after_training(self, model: Any) -> Any:
        """Print the last round."""
        self._flush()
        return model

    def _flush(self) -> None:
        if self._unprinted is not None:
            self.logger(self._unprinted)
        self._unprinted = None


@dataclass(eq=False)
class TrainingCheckPoint(TrainingCallback):
    """Save the model every `interval` rounds, as ``<directory>/<name>_<round>.ubj`` or ``.pkl``."""

    directory: str | PathLike[str]
    name: str = "model"
    as_pickle: bool = False
    interval: int = 100

    default_format = "ubj"

    def before_training(self, model: Any) -> Any:
        """Fail before any work is lost."""
        whole("interval", self.interval, 1)
        if not Path(self.directory).is_dir():
            raise FileNotFoundError(f"the checkpoints' folder {str(self.directory)!r} is missing")
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: _Log) -> bool:
        """Save, if it is time."""
        if epoch and epoch % self.interval == 0:
            stem = Path(self.directory, f"{self.name}_{model.num_boosted_rounds() - 1}")
            if self.as_pickle:
                write_whole(Path(f"{stem}.pkl"), pickle.dumps(model))
            else:
                model.save_model(f"{stem}.{self.default_format}")
        return False


def _chosen(what: str, name: str | None, known: dict[str, Any]) -> str:
    if name is not None and name not in known:
        raise ValueError(unknown(what, name, known))
    return name or list(known)[-1]


def _latest(values: list[Any]) -> tuple[float, ...]:
    return values[-1] if isinstance(values[-1], tuple) else (values[-1],)
