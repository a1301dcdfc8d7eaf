"""The loop over rounds, which a fit and a cross-validation share, and what callbacks see of it."""

import numbers
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from rboost._fitted import History
from rboost._messages import unknown
from rboost._params import Parameters
from rboost._progress import Progress
from rboost._stopping import Stopping

if TYPE_CHECKING:
    from rboost._booster import Booster

_HOOKS = ("before_fit", "before_round", "after_round", "after_fit")


class Steppable(Protocol):
    """One model in training, or several that advance together."""

    params: Parameters
    n_rounds: int
    history: History
    stopping: Stopping

    def step(self, learning_rate: float, is_watched: bool) -> None:
        """Add a round, and measure it. Unless `is_watched`, it may add several."""

    def best_gain(self) -> float:
        """Find the largest gain among the last round's splits."""


class State:
    """What a callback sees of a fit. It is one object, which changes as the fit goes on.

    Attributes
    ----------
    iteration : int
        The current round, counted from 0. A resumed fit counts the rounds that it kept.
    learning_rate : float
        The rate of the current round. Set it in `Callback.before_round`. It stays until set again.
    """

    __slots__ = ("_began", "_models", "_run", "iteration", "learning_rate")

    def __init__(self, run: Steppable, models: Callable[[], list["Booster"]], began: float) -> None:
        self._run = run
        self._models = models
        self._began = began
        self.iteration = run.n_rounds
        self.learning_rate = run.params.learning_rate

    @property
    def n_rounds(self) -> int:
        """The number of finished rounds."""
        return self._run.n_rounds

    @property
    def n_estimators(self) -> int:
        """The number of rounds at which the fit ends, unless it stops sooner."""
        return self._run.params.n_estimators

    @property
    def elapsed(self) -> float:
        """The seconds since the fit began."""
        return time.perf_counter() - self._began

    @property
    def history(self) -> History:
        """Each metric's values so far, as in `Booster.history_`. Do not change it."""
        return self._run.history

    @property
    def metrics(self) -> dict[str, dict[str, float]]:
        """Each metric's latest value, as in ``metrics["valid_0"]["rmse"]``."""
        return {
            name: {metric: values[-1] for metric, values in metrics.items() if values}
            for name, metrics in self.history.items()
        }

    @property
    def score(self) -> float | None:
        """The latest value of the last metric on the last evaluation set, if there is one."""
        watched = next(reversed(self.metrics.values()), {})
        return next(reversed(watched.values()), None)

    @property
    def best_iteration(self) -> int | None:
        """The best round so far, or None without early stopping."""
        return self._run.stopping.best_iteration

    @property
    def best_gain(self) -> float:
        """The largest gain among the last round's splits."""
        return self._run.best_gain()

    @property
    def models(self) -> list["Booster"]:
        """The model so far of each fold of `rboost.cv`. A fit has one."""
        return self._models()

    @property
    def model(self) -> "Booster":
        """The model so far. It shares its trees with the fit, and later rounds leave it as is."""
        models = self.models
        if len(models) > 1:
            raise ValueError(
                "rboost.cv has a model for each fold, in state.models, and no one model"
            )
        return models[0]


class Loop:
    """Runs rounds, and calls the callbacks. Make it first, so that `State.elapsed` is whole."""

    def __init__(self, callbacks: Iterable[Any] | None) -> None:
        self._began = time.perf_counter()
        if not isinstance(callbacks, Iterable | None) or isinstance(callbacks, str):
            raise TypeError(f"callbacks must be a list, got {callbacks!r}")
        each = [_hooks_of(callback) for callback in callbacks or ()]
        self._hooks = {name: [hooks[name] for hooks in each if name in hooks] for name in _HOOKS}

    def run(
        self,
        run: Steppable,
        snapshot: Callable[[], list["Booster"]],
        result: Callable[[], list["Booster"]],
    ) -> list["Booster"]:
        """Go on until the round count, the stopping rule or a callback ends the fit."""
        state = State(run, snapshot, self._began)
        before_round, after_round = self._hooks["before_round"], self._hooks["after_round"]
        is_watched = any(self._hooks.values())
        for hook in self._hooks["before_fit"]:
            hook(state)
        with closing(Progress(state, run.params.verbose)) as progress:
            stop = False
            while not (stop or run.stopping.should_stop) and run.n_rounds < run.params.n_estimators:
                state.iteration = run.n_rounds
                for hook in before_round:
                    hook(state)
                run.step(_rate(state) if is_watched else state.learning_rate, is_watched)
                for hook in after_round:
                    answer = hook(state)
                    # Only True stops: a lambda may return any value by accident.
                    stop |= answer is True or answer is np.True_
                progress.update()
        models = result()
        state._models = models.copy
        for hook in self._hooks["after_fit"]:
            hook(state)
        return models


def _rate(state: State) -> float:
    rate: Any = state.learning_rate
    if not isinstance(rate, numbers.Real) or not 0 < float(rate) < np.inf:
        raise ValueError(
            f"learning_rate must be a number above 0, but a callback set {rate!r} "
            f"for round {state.iteration}"
        )
    return float(rate)


def _hooks_of(callback: Any) -> dict[str, Callable[[State], Any]]:
    if isinstance(callback, type):
        raise TypeError(f"callbacks takes objects, but got the class {callback.__name__}: call it")
    for name in dir(callback):
        if name.startswith(("before_", "after_")) and name not in _HOOKS:
            is_method = callable(getattr(callback, name))
            if is_method:
                raise TypeError(f"{type(callback).__name__} has an {unknown('hook', name, _HOOKS)}")
    hooks = {name: getattr(callback, name) for name in _HOOKS if hasattr(callback, name)}
    if callable(callback) and not hooks:
        return {"after_round": callback}
    if not hooks:
        raise TypeError(
            f"a callback is a function of the state, or has some of the methods {_HOOKS}; "
            f"got {callback!r}"
        )
    return hooks
