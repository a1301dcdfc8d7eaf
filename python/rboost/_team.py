"""Where a `Dataset`'s rows stand among those of all the workers that share it.

Every worker makes the same calls in the same order, and gets the same answers. A `Dataset` that
has all its rows is a team of one.
"""

import pickle
from typing import Any, TypeVar

import numpy as np

from rboost import _core
from rboost._arrays import Array, Floats

_T = TypeVar("_T")


class Team:
    """`runs` has where each stretch of the rows here starts and ends in the whole data."""

    def __init__(self, runs: list[tuple[int, int]], core: _core.Team | None = None) -> None:
        self.runs = runs
        self.core = core

    @property
    def is_alone(self) -> bool:
        """Whether no other worker has rows."""
        return self.core is None

    def gather(self, value: _T) -> list[_T]:
        """Return every worker's value, by rank."""
        if self.core is None:
            return [value]
        return [pickle.loads(each) for each in self.core.gather(pickle.dumps(value))]

    def by_run(self, values: list[_T]) -> dict[int, _T]:
        """Gather a value for each run. The keys are the runs' starts, in order."""
        mine = {start: value for (start, _), value in zip(self.runs, values, strict=True)}
        merged = {start: value for each in self.gather(mine) for start, value in each.items()}
        return dict(sorted(merged.items()))

    def split(self, per_row: Array) -> list[Array]:
        """Cut a value for each row here into runs."""
        return np.split(
            per_row, np.cumsum([end - start for start, end in self.runs[:-1]], dtype=int)
        )


class Probe:
    """From `size` to twice as many evenly spaced rows, of which each counts `counts` times."""

    def __init__(self, team: Team, counts: Floats, size: int) -> None:
        self._team = team
        ends = [part.cumsum() for part in team.split(counts)]
        totals = team.by_run([each[-1] for each in ends])
        edges = np.cumsum([0, *totals.values()])
        places = np.arange(0, edges[-1], max(1, edges[-1] // size))
        before = dict(zip(totals, edges, strict=False))
        self._rows, first = [], 0
        for (start, _), each in zip(team.runs, ends, strict=True):
            low, high = places.searchsorted([before[start], before[start] + each[-1]])
            found = each[:-1].searchsorted(places[low:high] - before[start], side="right")
            self._rows.append(first + found)
            first += len(each)

    def take(self, *columns: Array) -> list[Any]:
        """Return each column's values at these rows, in the order of the whole data."""
        parts = self._team.by_run([[column[rows] for column in columns] for rows in self._rows])
        return [np.concatenate(pieces) for pieces in zip(*parts.values(), strict=True)]
