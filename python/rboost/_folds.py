"""The fits of a cross-validation, which advance together, and side by side where that pays."""

import copy
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any, TypeAlias

import numpy as np

from rboost import _core
from rboost._arrays import Floats
from rboost._dataset import Dataset
from rboost._fitted import History
from rboost._metrics import listed_metrics
from rboost._params import Parameters
from rboost._stopping import Stopping
from rboost._training import Run
from rboost.objectives import Builtin

# Past this many cells, one fold's round keeps the threads busy, and is long enough to need Ctrl-C.
_SIDE_BY_SIDE_CELLS = 20_000_000
# Only the main thread sees Ctrl-C, so it keeps the rounds that take longer than this for a fold.
_SIDE_BY_SIDE_SECONDS = 0.2

_Map: TypeAlias = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]


class Folds:
    """Runs that advance together. Their history is the mean of theirs."""

    def __init__(self, params: Parameters, runs: list[Run], apply: _Map) -> None:
        self.params = params
        self.runs = runs
        self.n_rounds = 0
        self.history: History = copy.deepcopy(runs[0].history)
        self.stopping = Stopping(params, runs[0].evaluations["valid"].directions())
        self._apply = apply
        self._is_brief = False

    def step(self, learning_rate: float, is_watched: bool) -> None:
        def timed_step(run: Run) -> float:
            began = time.perf_counter()
            run.step(learning_rate, is_watched)
            return time.perf_counter() - began

        apply = self._apply if self._is_brief else _in_turn
        self._is_brief = max(apply(timed_step, self.runs)) < _SIDE_BY_SIDE_SECONDS
        for name, metrics in self.history.items():
            for metric, means in metrics.items():
                total = sum(run.history[name][metric][-1] for run in self.runs)
                means.append(total / len(self.runs))
        self.stopping.observe(self.n_rounds, self.history["valid"])
        self.n_rounds += 1

    def best_gain(self) -> float:
        return max(run.best_gain() for run in self.runs)

    def summary(self, name: str) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """Return each metric's mean and standard deviation on one set."""
        means = {metric: np.array(values) for metric, values in self.history.get(name, {}).items()}
        return means, {
            metric: np.std([run.history[name][metric] for run in self.runs], axis=0)
            for metric in means
        }


def _in_turn(function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
    """Unlike `map`, this lets a StopIteration from a user's code through."""
    return [function(item) for item in items]


def mapper(stack: ExitStack, params: Parameters, data: Dataset, n_folds: int) -> _Map:
    """Choose a `map` over the folds: on threads, unless they are large or call a user's code."""
    is_builtin = isinstance(params.objective, Builtin) and all(
        isinstance(metric, str | None) for metric in listed_metrics(params.eval_metric)
    )
    n_threads = min(n_folds, params.n_jobs or _core.available_threads())
    if (
        n_threads == 1
        or not is_builtin
        or len(data) * data._features.n_columns > _SIDE_BY_SIDE_CELLS
    ):
        return _in_turn
    from concurrent.futures import ThreadPoolExecutor  # Slow to import.

    return stack.enter_context(ThreadPoolExecutor(n_threads)).map
