"""A fit of which some data is on a cluster."""

from contextlib import ExitStack
from typing import Any

from rboost import _core
from rboost._dask.crew import Crew
from rboost._dask.dataset import DaskDataset
from rboost._dask.member import Handle
from rboost._dataset import Dataset
from rboost._evaluation import Evaluation
from rboost._learner import Learner, Origin
from rboost._params import Parameters
from rboost._training import Run


class ClusterRun(Run):
    """A `Run` whose `Learner` or `Evaluation` for Dask data is a twin on each of its workers."""

    _STRIDE_SECONDS = 0.0  # Each round must come back, or a lost worker could not be rebuilt.

    def __init__(
        self, resources: ExitStack, params: Parameters, train: Dataset, *rest: Any
    ) -> None:
        if isinstance(train, DaskDataset) and params.tree_method == "exact":
            raise ValueError(
                "tree_method='exact' sorts whole columns, so it cannot train on Dask collections: "
                "use 'hist' or 'approx'"
            )
        self._resources = resources
        self._crews: dict[int, Crew] = {}
        super().__init__(params, train, *rest)

    def _build(self, kind: Any, data: Dataset, *arguments: Any) -> Any:
        if not isinstance(data, DaskDataset):
            return super()._build(kind, data, *arguments)
        if id(data) not in self._crews:
            self._crews[id(data)] = self._resources.enter_context(Crew(data))
        remote = {Learner: _RemoteLearner, Evaluation: _RemoteEvaluation}[kind]
        return remote(self._crews[id(data)], kind, *arguments)


class _Remote:
    """Forwards calls to the workers' objects, and keeps the rounds from which to rebuild those."""

    def __init__(self, crew: Crew, kind: type, origin: Origin | None, *arguments: Any) -> None:
        sent = [each._handle if isinstance(each, _Remote) else each for each in arguments]
        self._crew, self._origin = crew, origin
        self._handle: Handle = crew.add(kind, lambda: (self._origin, *sent))

    def __getattr__(self, method: str) -> Any:
        return lambda *arguments: self._call(method, *arguments)

    def _call(self, method: str, *arguments: Any) -> Any:
        return self._crew.call(self._handle, method, *arguments)

    def _keep(self, last_round: _core.Model) -> None:
        assert self._origin is not None
        self._origin = self._origin._replace(model=self._origin.model.followed_by(last_round))


class _RemoteLearner(_Remote):
    _is_started = False

    def origin(self) -> Origin:
        if not self._is_started:
            self._origin, self._is_started = self._call("origin"), True
        assert self._origin is not None
        return self._origin

    def rounds(self, learning_rate: float, count: int) -> _core.Model:
        last_round: _core.Model = self._call("rounds", learning_rate, count)
        self._keep(last_round)
        return last_round


class _RemoteEvaluation(_Remote):
    def advance(self, last_round: _core.Model) -> list[float]:
        values: list[float] = self._call("advance", last_round)
        self._keep(last_round)
        return values
