"""Callbacks for ``fit(callbacks=[...])`` and `rboost.cv`.

A callback is a function, which gets the `State` after each round and returns True to stop, or an
object with some of the methods of `Callback`. Those here keep nothing between calls, so one object
can serve many fits, even at once.
"""

import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from rboost._loop import State
from rboost._scalars import whole

__all__ = ["Callback", "Checkpoint", "LearningRateScheduler", "State", "TimeLimit"]


class Callback:
    """The methods that a fit calls, in the order of its `callbacks`. Override those you need."""

    def before_fit(self, state: State) -> None:
        """Set up. Reset here whatever the callback keeps, so that it can serve another fit."""

    def before_round(self, state: State) -> None:
        """Prepare the round `state.iteration`, such as by setting `state.learning_rate`."""

    def after_round(self, state: State) -> bool | None:
        """See the round `state.iteration`. Return True to end the fit."""

    def after_fit(self, state: State) -> None:
        """See the final model. This is not called if the fit raises an exception."""


@dataclass(frozen=True)
class LearningRateScheduler(Callback):
    """Set each round's learning rate, in place of `learning_rate`.

    Parameters
    ----------
    schedule : callable or sequence of float
        A function of the round, counted from 0, or a rate for each of the `n_estimators` rounds.
        A resumed fit goes on where the schedule left off.
    """

    schedule: Callable[[int], float] | Sequence[float]

    def __post_init__(self) -> None:
        if not callable(self.schedule) and not hasattr(self.schedule, "__len__"):
            raise TypeError(
                f"schedule must be a function or a list of rates, got {self.schedule!r}"
            )

    def before_fit(self, state: State) -> None:
        """Refuse a list that would run out."""
        if not callable(self.schedule) and len(self.schedule) < state.n_estimators:
            raise ValueError(
                f"the schedule has {len(self.schedule)} rates, "
                f"but n_estimators is {state.n_estimators}"
            )

    def before_round(self, state: State) -> None:
        """Set the rate."""
        schedule, round_ = self.schedule, state.iteration
        state.learning_rate = schedule(round_) if callable(schedule) else schedule[round_]


@dataclass(frozen=True)
class Checkpoint(Callback):
    """Save the model every so often, and at the end. The file is always whole.

    To go on, read it with the `load` of the class that was fitted, and repeat the call to `fit`
    with ``resume=True``. That gives the model of an unbroken run.

    Parameters
    ----------
    path : str or path
        The file, which each save replaces.
    every : int
        The number of rounds between saves.
    """

    path: str | PathLike[str]
    every: int = 10

    def __post_init__(self) -> None:
        whole("every", self.every, 1)

    def before_fit(self, state: State) -> None:
        """Fail before any work is lost."""
        if len(state.models) > 1:
            raise ValueError("Checkpoint saves one model, so it cannot serve rboost.cv")
        if not (folder := Path(self.path).parent).is_dir():
            raise FileNotFoundError(f"the checkpoint's folder {str(folder)!r} does not exist")
        if Path(self.path).is_dir():
            raise IsADirectoryError(f"the checkpoint {str(self.path)!r} is a folder: name a file")

    def after_round(self, state: State) -> None:
        """Save, if it is time."""
        if state.n_rounds % self.every == 0:
            state.model.save(self.path)

    def after_fit(self, state: State) -> None:
        """Save the final model."""
        state.model.save(self.path)


@dataclass(frozen=True)
class TimeLimit(Callback):
    """End the fit with the first round that finishes after a time.

    Parameters
    ----------
    seconds : float
        Counted from the call to `fit` or `rboost.cv`.
    """

    seconds: float

    def __post_init__(self) -> None:
        if not isinstance(self.seconds, numbers.Real) or not float(self.seconds) >= 0:
            raise ValueError(f"seconds must be a number of at least 0, got {self.seconds!r}")

    def after_round(self, state: State) -> bool:
        """Stop once the time is up."""
        return state.elapsed >= self.seconds
