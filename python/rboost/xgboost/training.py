"""XGBoost's `train` and `cv`, which call its callbacks around each round."""

import importlib.util
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from rboost._arrays import Array
from rboost._messages import require
from rboost.xgboost._booster import Booster, Function
from rboost.xgboost._matrix import DMatrix
from rboost.xgboost._params import merged
from rboost.xgboost.callback import EarlyStopping, EvaluationMonitor, TrainingCallback

Params = Mapping[str, Any] | Iterable[tuple[str, Any]]
_Model = TypeVar("_Model")


def train(
    params: Params,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    evals: Sequence[tuple[DMatrix, str]] | None = None,
    obj: Function | None = None,
    *,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: dict[str, Any] | None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: Any = None,
    callbacks: Sequence[TrainingCallback] | None = None,
    custom_metric: Function | None = None,
) -> Booster:
    """Train a model. It keeps every round, even after early stopping.

    Parameters
    ----------
    params : mapping or list of pairs
        XGBoost's parameters.
    evals : list of (DMatrix, str), optional
        What to measure after each round. `evals_result` receives the values.
    obj : callable, optional
        ``obj(raw, dtrain)`` returns the gradients and hessians, with any weights applied.
    custom_metric : callable, optional
        ``custom_metric(predictions, data)`` returns a name and a value, or a list of such pairs.
        With `obj`, the predictions are raw.
    xgb_model : Booster or path, optional
        A model to add the rounds to. It stays as it is.
    """
    sets = list(evals or ())
    booster = Booster(params, model_file=xgb_model)
    booster._begin(dtrain, is_custom=obj is not None)

    def step(model: Booster, epoch: int) -> dict[tuple[str, str], Any]:
        model.update(dtrain, epoch, obj)
        return model._evaluate(sets, custom_metric, is_raw=obj is not None)

    hooks = _hooks(callbacks, verbose_eval, False, early_stopping_rounds, maximize)
    booster, log, _ = _run(booster, step, num_boost_round, hooks)
    if evals_result is not None:
        evals_result.update(log)
    return booster.reset()


def cv(
    params: Params,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    nfold: int = 3,
    stratified: bool = False,
    folds: Any = None,
    metrics: str | Sequence[str] = (),
    obj: Function | None = None,
    *,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    fpreproc: Callable[..., Any] | None = None,
    as_pandas: bool = True,
    verbose_eval: bool | int | None = None,
    show_stdv: bool = True,
    seed: int = 0,
    callbacks: Sequence[TrainingCallback] | None = None,
    shuffle: bool = True,
    custom_metric: Function | None = None,
) -> Any:
    """Cross-validate on the folds that XGBoost would draw.

    `folds` is a scikit-learn splitter or a list of (train, test) rows, `metrics` replaces
    ``eval_metric``, and ``fpreproc(dtrain, dtest, params)`` returns those three for each fold.

    Returns
    -------
    DataFrame or dict
        Columns such as ``test-rmse-mean``, up to the best round if training stopped early.
    """
    if any(getattr(callback, "save_best", False) for callback in callbacks or ()):
        raise ValueError("save_best has no meaning in cv, which returns no model")
    pairs = list(params.items() if isinstance(params, Mapping) else params)
    listed = merged({}, [pair for pair in pairs if pair[0] == "eval_metric"])
    given = dict(pairs) | ({"eval_metric": metrics} if metrics else listed)
    packs = []
    for rows in _splits(dtrain, nfold, stratified, folds, seed, shuffle):
        parts = (*(dtrain.slice(part, allow_groups=True) for part in rows), given)
        packs.append(_Fold(*(parts if fpreproc is None else fpreproc(*parts[:2], dict(given)))))

    columns: dict[tuple[str, str], list[float]] = {}  # In XGBoost's order: custom metrics last.

    def step(model: _Folds, epoch: int) -> dict[tuple[str, str], Any]:
        results = []
        for fold in model.cvfolds:
            fold.bst.update(fold.dtrain, epoch, obj)
            sets = [(fold.dtrain, "train"), (fold.dtest, "test")]
            results.append(fold.bst._evaluate(sets, custom_metric, is_raw=obj is not None))
        columns.update({key: [result[key] for result in results] for key in results[0]})
        return {key: (float(np.mean(v)), float(np.std(v))) for key, v in columns.items()}

    hooks = _hooks(callbacks, verbose_eval, show_stdv, early_stopping_rounds, maximize)
    model, log, has_stopped = _run(_Folds(packs), step, num_boost_round, hooks)
    best = model.attr("best_iteration")
    end = int(best) + 1 if best is not None and has_stopped else None
    table = {
        f"{data}-{metric}-{statistic}": [pair[at] for pair in log[data][metric][:end]]
        for data, metric in columns
        for at, statistic in enumerate(("mean", "std"))
    }
    if as_pandas and importlib.util.find_spec("pandas"):
        return importlib.import_module("pandas").DataFrame(table)
    return table


class _Fold:
    def __init__(self, dtrain: DMatrix, dtest: DMatrix, params: Params) -> None:
        self.dtrain, self.dtest, self.bst = dtrain, dtest, Booster(params)


class _Folds:
    """The model that callbacks see in `cv`."""

    def __init__(self, cvfolds: list[_Fold]) -> None:
        self.cvfolds = cvfolds

    def set_attr(self, **attributes: Any) -> None:
        for fold in self.cvfolds:
            fold.bst.set_attr(**attributes)

    def set_param(self, params: Any, value: Any = None) -> None:
        for fold in self.cvfolds:
            fold.bst.set_param(params, value)

    def __getattr__(self, name: str) -> Any:
        if name in ("attr", "num_boosted_rounds", "best_iteration", "best_score"):
            return getattr(self.cvfolds[0].bst, name)
        raise AttributeError(f"in cv the model has no {name}; each of its cvfolds has a bst")


def _hooks(
    callbacks: Sequence[TrainingCallback] | None,
    verbose_eval: bool | int | None,
    show_stdv: bool,
    early_stopping_rounds: int | None,
    maximize: bool | None,
) -> list[TrainingCallback]:
    hooks = list(callbacks or ())
    for hook in hooks:
        if not hasattr(hook, "after_iteration"):
            raise TypeError(f"a callback must be a TrainingCallback, got {hook!r}")
    if verbose_eval:
        hooks.append(EvaluationMonitor(period=int(verbose_eval), show_stdv=show_stdv))
    if early_stopping_rounds:
        hooks.append(EarlyStopping(early_stopping_rounds, maximize=maximize))
    return hooks


def _run(
    model: _Model,
    step: Callable[[_Model, int], dict[tuple[str, str], Any]],
    n_rounds: int,
    hooks: list[TrainingCallback],
) -> tuple[_Model, TrainingCallback.EvalsLog, bool]:
    """Return the final model, the metrics, and whether a callback stopped the training."""
    log: TrainingCallback.EvalsLog = {}
    has_stopped = False
    for hook in hooks:
        model = hook.before_training(model)
    for epoch in range(n_rounds):
        if _asks_to_stop(hooks, "before_iteration", model, epoch, log):
            break
        for (data, metric), value in step(model, epoch).items():
            log.setdefault(data, {}).setdefault(metric, []).append(value)
        if has_stopped := _asks_to_stop(hooks, "after_iteration", model, epoch, log):
            break
    for hook in hooks:
        model = hook.after_training(model)
    return model, log, has_stopped


def _asks_to_stop(hooks: list[TrainingCallback], method: str, *arguments: Any) -> bool:
    """Call the hooks until one says yes. A generator would not let a StopIteration through."""
    for hook in hooks:  # noqa: SIM110
        if getattr(hook, method)(*arguments):
            return True
    return False


def _splits(
    data: DMatrix, n_folds: int, stratified: bool, folds: Any, seed: int, shuffle: bool
) -> Iterator[tuple[Array, Array]]:
    if folds is None and stratified:
        splitter = require("sklearn.model_selection", "sklearn").StratifiedKFold
        folds = splitter(n_folds, shuffle=True, random_state=seed)
    if folds is not None:
        labels = data.get_label()
        yield from folds.split(labels, labels) if hasattr(folds, "split") else folds
        return
    bounds = data.get_uint_info("group_ptr").astype(np.int64)
    count = len(bounds) - 1 if len(bounds) else data.num_row()
    if not 2 <= n_folds <= count:
        raise ValueError(f"nfold must be between 2 and {count}, got {n_folds}")
    order = np.random.RandomState(seed).permutation(count) if shuffle else np.arange(count)
    parts = np.array_split(order, n_folds)
    if len(bounds):
        parts = [np.concatenate([np.arange(*bounds[q : q + 2]) for q in part]) for part in parts]
    for at, held in enumerate(parts):
        yield np.concatenate(parts[:at] + parts[at + 1 :]), held
