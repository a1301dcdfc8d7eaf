# Settings cross as JSON. Scores and labels are C-ordered, with shape (outputs, rows).

from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any, Self, final

import numpy as np
from numpy.typing import NDArray

from rboost._arrays import Floats, Table
from rboost._tables import Tables

__all__ = [
    "LEAST_GAP",
    "MAX_FEATURES",
    "MAX_OUTPUTS",
    "MAX_ROWS",
    "MAX_SCORES",
    "Bins",
    "Callback",
    "Metric",
    "Model",
    "Targets",
    "Team",
    "Trainer",
    "__version__",
    "available_threads",
    "check_labels",
    "check_params",
    "seconds_waited",
    "simd_level",
    "write_whole",
]
__version__: str
LEAST_GAP: float
MAX_FEATURES: int
MAX_OUTPUTS: int
MAX_ROWS: int
MAX_SCORES: int

def available_threads() -> int: ...
def seconds_waited() -> float: ...
def simd_level() -> str: ...
def write_whole(path: str | PathLike[str], content: bytes) -> None: ...
def check_params(params: str) -> None: ...
def check_labels(
    objective: str, targets: Targets, n_outputs: int | None, n_jobs: int | None
) -> None: ...

@final
class Team:
    def __new__(cls, rank: int, size: int, post: Any) -> Self: ...
    def gather(self, mine: bytes) -> list[bytes]: ...

@final
class Targets:
    def __new__(
        cls,
        labels: NDArray[Any],
        weights: Floats | None,
        query_ids: NDArray[np.int64] | None,
        shard: tuple[Team, Sequence[tuple[int, int]]] | None = None,
    ) -> Self: ...
    def mean(self, values: Floats) -> float: ...
    def row_number(self, row: int) -> int: ...
    def labels(self) -> Floats: ...

@final
class Bins:
    def __new__(
        cls,
        table: Table,
        n_levels: Sequence[int | None],
        targets: Targets,
        params: str,
        n_jobs: int | None,
    ) -> Self: ...
    @staticmethod
    def from_batches(
        tables: Tables,
        n_levels: Sequence[int | None],
        targets: Targets,
        params: str,
        n_jobs: int | None,
        cache_dir: str | None,
    ) -> Bins: ...

@final
class Callback:
    def __new__(
        cls,
        function: Callable[[Floats, int | None], tuple[Floats, Floats]],
        link: str,
        first_guess: Sequence[float],
        rescales: bool,
        precision: float = 0.0,
    ) -> Self: ...

@final
class Trainer:
    def __new__(
        cls,
        bins: Bins,
        targets: Targets,
        objective: str | Callback,
        params: str,
        origin: tuple[Model, Floats] | tuple[list[float] | None, Floats | None],
        n_jobs: int | None,
    ) -> Self: ...
    def rounds(self, learning_rate: float, count: int) -> Model: ...
    def model(self) -> Model: ...
    def scores(self) -> Floats: ...

@final
class Metric:
    def __new__(cls, spec: str) -> Self: ...
    @property
    def greater_is_better(self) -> bool: ...
    def evaluate(self, targets: Targets, predictions: Floats, n_jobs: int | None) -> float: ...

@final
class Model:
    @property
    def n_features(self) -> int: ...
    @property
    def n_rounds(self) -> int: ...
    @property
    def n_trees(self) -> int: ...
    @property
    def base_score(self) -> list[float]: ...
    def truncated(self, n_rounds: int) -> Model: ...
    def last_round(self) -> Model: ...
    def followed_by(self, last_round: Model) -> Model: ...
    def predict(
        self, table: Table, n_rounds: int, margin: Floats | None, raw: bool, n_jobs: int | None
    ) -> Floats: ...
    def predict_brief(
        self, array: NDArray[Any], raw: bool, n_jobs: Any, thread_count: Callable[[Any], int | None]
    ) -> Floats | None: ...
    def add_round(self, round: int, table: Table, scores: Floats, n_jobs: int | None) -> None: ...
    def apply_link(self, scores: Floats, n_jobs: int | None) -> Floats: ...
    def leaves(self, table: Table, n_jobs: int | None) -> NDArray[np.int32]: ...
    def shap_values(self, table: Table, margin: Floats | None, n_jobs: int | None) -> Floats: ...
    def shap_interactions(
        self, table: Table, margin: Floats | None, n_jobs: int | None
    ) -> Floats: ...
    def tree(self, index: int) -> dict[str, Any]: ...
    @property
    def link(self) -> str: ...
    def round_sizes(self) -> list[int]: ...
    def check_levels(self, n_levels: dict[int, int]) -> None: ...
    def to_json(self, metadata: str, n_jobs: int | None = None) -> bytes: ...
    @staticmethod
    def from_json(json: bytes) -> tuple[Model, str]: ...
