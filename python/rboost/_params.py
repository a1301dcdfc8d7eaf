"""The parameters: each is declared, documented and checked here."""

import json
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, get_args, get_origin

import numpy as np

from rboost import _core
from rboost._custom import Objective
from rboost._metrics import Metric
from rboost._scalars import choice, real, whole
from rboost._schema import Schema
from rboost.objectives import Builtin


@dataclass(kw_only=True, eq=False, repr=False)
class Parameters:
    """The keywords that `Booster` and the estimators share.

    Parameters
    ----------
    objective : str, object from `rboost.objectives`, callable or Objective
        The loss. A callable is ``f(y_true, raw, **extra) -> (gradient, hessian)``.
    n_estimators : int
        The number of rounds. Each adds a tree for each output.
    learning_rate : float
        The share of its step that each tree takes.
    max_depth : int or None
        The most splits from the root to a leaf. None is no limit.
    tree_method : {"hist", "approx", "exact"}
        The candidate thresholds: quantiles proposed once, hessian-weighted quantiles proposed for
        each tree, or every distinct value.
    max_bin : int
        Bins for each feature, with the missing bin where there is one: 2 to 65,536.
    reg_lambda, reg_alpha : float
        The L2 and L1 penalties on a leaf's step.
    gamma : float
        The least gain for which a split stays.
    min_child_weight : float
        The least sum of hessians in each child.
    max_delta_step : float or None
        The cap on a leaf's step. None leaves it to the objective, and 0 is no cap.
    pruning : {"post", "pre"}
        Remove splits below `gamma` from the bottom up after growing, or never make them.
    subsample : float
        Each row's chance of shaping a round's trees.
    colsample_bytree, colsample_bylevel, colsample_bynode : float
        The share of features for each tree, of those for each level, and of those for each node.
    grow_policy : {"depthwise", "lossguide"}
        Split level by level, or always the leaf that gains the most.
    max_leaves : int or None
        The most leaves in a tree. None is no limit.
    monotone_constraints : mapping or None
        1 or -1 for each column, by name or position, in which predictions must rise or fall.
    interaction_constraints : list of lists or None
        Groups of columns that may share a path. A column in no group stands alone.
    categorical_features : list or None
        Columns of numbers to treat as categories. Text and category columns need no mention.
    base_score : float, sequence of float or None
        The starting raw score, for all outputs or for each. None solves for it.
    eval_metric : str, Metric, list of them or None
        What to measure on the evaluation sets. None is the objective's usual metric.
    early_stopping_rounds : int or None
        Stop after this many rounds without a better last metric on the last evaluation set, and
        keep the rounds up to the best.
    target_loss : float or None
        Stop once that metric reaches this value, on the training data if there is no other.
    n_jobs : int or None
        The number of threads. None or -1 is every core that this process may use.
    random_state : int
        The seed of row and column sampling.
    verbose : bool or None
        Whether to show progress. None shows it for a long fit that a person is watching.
    """

    objective: str | Builtin | Objective | Callable[..., Any] = "squared_error"
    n_estimators: int = 100
    learning_rate: float = 0.1
    max_depth: int | None = 6
    tree_method: Literal["hist", "approx", "exact"] = "hist"
    max_bin: int = 256
    reg_lambda: float = 1.0
    reg_alpha: float = 0.0
    gamma: float = 0.0
    min_child_weight: float = 1.0
    max_delta_step: float | None = None
    pruning: Literal["post", "pre"] = "post"
    subsample: float = 1.0
    colsample_bytree: float = 1.0
    colsample_bylevel: float = 1.0
    colsample_bynode: float = 1.0
    grow_policy: Literal["depthwise", "lossguide"] = "depthwise"
    max_leaves: int | None = None
    monotone_constraints: Mapping[Any, int] | None = None
    interaction_constraints: Sequence[Sequence[str | int]] | None = None
    categorical_features: Sequence[str | int] | None = None
    base_score: float | Sequence[float] | None = None
    eval_metric: str | Metric | Sequence[str | Metric] | None = None
    early_stopping_rounds: int | None = None
    target_loss: float | None = None
    n_jobs: int | None = None
    random_state: int = 0
    verbose: bool | None = None


_TYPES: dict[str, Any] = {field.name: field.type for field in fields(Parameters)}
NAMES = tuple(_TYPES)
# The round loop reads these. The engine reads the other scalars, and checks their ranges.
_LOOP_NUMBERS = ("n_estimators", "early_stopping_rounds", "target_loss", "n_jobs")
_MAX_THREADS = 1024


def checked(given: Parameters) -> Parameters:
    """Return a copy whose numbers, choices and lists are plain values of their declared types."""
    params = Parameters(**{name: _plain(name, getattr(given, name)) for name in NAMES})
    if params.categorical_features is not None:
        params.categorical_features = _listed("categorical_features", params.categorical_features)
    if params.interaction_constraints is not None:
        name = "interaction_constraints"
        groups = _listed(name, params.interaction_constraints)
        params.interaction_constraints = [_listed(f"each group of {name}", g) for g in groups]
    if not isinstance(params.monotone_constraints, Mapping | None):
        raise TypeError(
            "monotone_constraints must map columns to 1 or -1, as in {'age': 1, 3: -1}, "
            f"got {params.monotone_constraints!r}"
        )
    _core.check_params(json.dumps(_engine_scalars(params)))
    return params


def thread_count(n_jobs: Any) -> int | None:
    """Read `n_jobs`, where -1 is all cores, -2 all but one, and so on."""
    if n_jobs is None:
        return None
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ValueError(
            f"n_jobs must be a number of threads, or None or -1 for all, got {n_jobs!r}"
        )
    count = int(n_jobs)
    if count > _MAX_THREADS:
        raise ValueError(f"n_jobs must be at most {_MAX_THREADS}, got {count}")
    if count == -1:
        return None  # All cores where the work is done, which may be on a cluster.
    return count if count > 0 else max(1, _core.available_threads() + 1 + count)


def engine_params(params: Parameters, schema: Schema) -> str:
    """Write checked parameters as the engine's JSON, with columns by position."""
    settings = _engine_scalars(params)
    if params.monotone_constraints is not None:
        settings["monotone_constraints"] = _monotone_signs(params.monotone_constraints, schema)
    if groups := params.interaction_constraints:
        name = "interaction_constraints"
        settings[name] = [[schema.position(key, name) for key in group] for group in groups]
    return json.dumps(settings)


def base_scores(params: Parameters) -> list[float] | None:
    """Read `base_score` as a list."""
    if params.base_score is None:
        return None
    return [
        real("base_score", score) for score in np.ravel(np.array(params.base_score, dtype=object))
    ]


def _is_scalar(declared: Any) -> bool:
    return declared in (int, int | None, float, float | None) or get_origin(declared) is Literal


def _engine_scalars(params: Parameters) -> dict[str, Any]:
    names = (name for name, declared in _TYPES.items() if _is_scalar(declared))
    return {name: getattr(params, name) for name in names if name not in _LOOP_NUMBERS}


def _plain(name: str, value: Any) -> Any:
    declared = _TYPES[name]
    if name == "n_jobs":
        return thread_count(value)
    if name == "random_state" and value is None:
        return 0
    if name == "verbose" and value is not None:
        if not isinstance(value, numbers.Integral | np.bool_):
            raise TypeError(f"verbose must be True, False or None, got {value!r}")
        return int(value) > 0  # LightGBM's users write -1 for silence.
    if not _is_scalar(declared) or (value is None and type(None) in get_args(declared)):
        return value
    if get_origin(declared) is Literal:
        return choice(name, value, get_args(declared))
    if declared == int | None and isinstance(value, numbers.Integral) and int(value) < 1:
        raise ValueError(f"{name} must be at least 1, or None for no limit, got {value}")
    return whole(name, value) if declared in (int, int | None) else real(name, value)


def _listed(name: str, values: Any) -> list[Any]:
    # An iterator would be empty at the next fit, and in a saved model.
    if isinstance(values, str | bytes | Mapping | Iterator) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list, got {values!r}")
    return list(values)


def _monotone_signs(constraints: Mapping[Any, int], schema: Schema) -> list[int]:
    name = "monotone_constraints"
    signs = [0] * schema.n_features
    for key, sign in constraints.items():
        position = schema.position(key, name)
        if sign not in (-1, 0, 1) or signs[position] not in (0, sign):
            raise ValueError(f"{name} must give column {key!r} one of -1, 0 and 1, got {sign!r}")
        if sign and position in schema.levels:
            raise ValueError(
                f"{name} has the categorical column {key!r}, whose levels have no order"
            )
        signs[position] = int(sign)
    return signs
