"""Cross-validation."""

import copy
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from rboost._arrays import Array, Floats
from rboost._booster import Booster
from rboost._custom import Objective
from rboost._dataset import Dataset, as_dataset
from rboost._folds import Folds, mapper
from rboost._keywords import spell_checked
from rboost._learner import read_objective
from rboost._loop import Loop
from rboost._messages import blaming, counted
from rboost._params import Parameters, checked
from rboost._parts import Parts
from rboost._scalars import flag
from rboost._splitting import Split, make_folds, warn_of_split_queries
from rboost._training import Run
from rboost.objectives import Builtin, Softmax

if TYPE_CHECKING:
    from rboost._estimator import Estimator


@dataclass(frozen=True, eq=False, repr=False)
class CVResult:
    """What `cv` found.

    Attributes
    ----------
    mean, std : dict of str to ndarray
        Each metric's mean and standard deviation over the held-out folds, after each round run.
    train_mean, train_std : dict of str to ndarray
        The same on the training parts. Empty without `return_train_score`.
    best_iteration : int or None
        The round with the best mean, counted from 0, or None without early stopping.
    n_rounds : int
        The number of rounds that the models keep: the `n_estimators` for a final fit.
    oof_predictions : ndarray of shape (n,) or (n, k)
        Each row's `Booster.predict` by the model that did not see it. That is NaN for a row that
        was never held out, and the mean for one held out several times.
    models : list
        Each fold's model, of the class that `cv` was given.
    folds : list of (ndarray, ndarray)
        Each fold's training rows and held-out rows.
    """

    mean: dict[str, Floats]
    std: dict[str, Floats]
    train_mean: dict[str, Floats]
    train_std: dict[str, Floats]
    best_iteration: int | None
    n_rounds: int
    oof_predictions: Floats
    models: list[Any]
    folds: list[Split]

    @property
    def scores(self) -> dict[str, float]:
        """Each metric's held-out mean for the rounds that the models keep."""
        last = self.n_rounds - 1
        return {metric: float(values[last]) for metric, values in self.mean.items() if last >= 0}

    def __repr__(self) -> str:
        scores = "".join(
            f", {metric} {score:.5g} ± {self.std[metric][self.n_rounds - 1]:.2g}"
            for metric, score in self.scores.items()
        )
        folds, rounds = counted(len(self.models), "fold"), counted(self.n_rounds, "round")
        return f"<rboost.CVResult of {folds} and {rounds}{scores}>"


@spell_checked
def cv(
    model: "Booster | Estimator | Mapping[str, Any]",
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    folds: Any = 5,
    groups: Any = None,
    stratified: bool | None = None,
    base_margin: Any = None,
    qid: Any = None,
    extra: Mapping[str, Any] | None = None,
    callbacks: Iterable[Any] | None = None,
    return_train_score: bool = False,
) -> CVResult:
    """Cross-validate. The folds advance together, and stop early on their mean.

    Each fold's bins, category levels and starting score come from its training part alone.

    Parameters
    ----------
    model : Booster, rboost estimator, or dict of `Booster` keywords
        The parameters to try. It is left as it is.
    X, y, sample_weight, base_margin, qid, extra
        As for `Booster.fit`.
    folds : int, scikit-learn splitter, or iterable of (train, test) row numbers
        A number of folds shuffles the rows by the model's `random_state`.
    groups : array of shape (n,), optional
        Rows of one group stay in one fold. By default `qid`. A splitter gets it too.
    stratified : bool, optional
        Whether a number of folds, without groups, gives each fold its share of each label. By
        default it does for classes.
    callbacks : list, optional
        As for `Booster.fit`. They see the folds' mean as the evaluation set ``"valid"``.
    return_train_score : bool
        Measure the training parts too.

    Returns
    -------
    CVResult
    """
    loop = Loop(callbacks)
    columns = {"base_margin": base_margin, "qid": qid, "extra": extra}
    estimator, template, data = _read(model, X, y, sample_weight, columns)
    params = checked(template)
    objective = read_objective(params.objective, data)
    if isinstance(objective, Softmax) and objective.n_classes is None:
        # A training part may lack the last class.
        objective = replace(objective, n_classes=max(2, int(np.nan_to_num(data._labels).max()) + 1))
    stratified = None if stratified is None else flag("stratified", stratified)
    if stratified and (groups is not None or data._qid is not None):
        raise ValueError(
            "stratified=True cannot keep groups whole: use folds=StratifiedGroupKFold()"
        )
    strata = _strata(stratified, objective, data._labels)
    splits = make_folds(folds, data, strata, groups, params.random_state)
    warn_of_split_queries(splits, data)
    each = replace(params, objective=objective, early_stopping_rounds=None, target_loss=None)
    parts = Parts(data)

    def start(number: int) -> Run:
        with blaming(number, "fold"):
            train, held = map(parts.take, splits[number])
        if estimator is not None:
            train, held = estimator._weigh(train, held)
        sets = {"train": train, "valid": held} if return_train_score else {"valid": held}
        run = Run(each, train, sets, None)
        del train._features, train._given  # The bins are all that the rounds need.
        return run

    with ExitStack() as stack:
        apply = mapper(stack, each, data, len(splits))
        try:
            runs = list(apply(start, list(range(len(splits)))))
        except ValueError:
            if isinstance(objective, Builtin):
                # A fault of the whole data is best told with the caller's row numbers.
                Run(each, data, {"valid": data}, None)
            raise
        together = Folds(params, runs, apply)
        stopping = together.stopping
        boosters = loop.run(
            together,
            lambda: [template._holding(run.snapshot()) for run in runs],
            lambda: [template._holding(run.result(stopping.best_iteration)) for run in runs],
        )
    best = stopping.best_iteration
    n_rounds = together.n_rounds if best is None else best + 1
    predictions = [
        run.evaluations["valid"].predict(booster._require_fit().model, n_rounds)
        for run, booster in zip(runs, boosters, strict=True)
    ]
    return CVResult(
        *together.summary("valid"),
        *together.summary("train"),
        best_iteration=best,
        n_rounds=n_rounds,
        oof_predictions=_out_of_fold(predictions, splits, len(data)),
        models=boosters if estimator is None else [*map(estimator._holding, boosters)],
        folds=splits,
    )


def _read(
    model: Any, X: Any, y: Any, sample_weight: Any, columns: dict[str, Any]
) -> tuple["Estimator | None", Booster, Dataset]:
    """Return a copy of any estimator, the `Booster` to fit in each fold, and the whole data."""
    model = Booster(**model) if isinstance(model, Mapping) else model
    if isinstance(model, Booster):
        return None, model, as_dataset(X, y, sample_weight, **columns)
    if not isinstance(model, Parameters):
        raise TypeError(
            "cv takes a Booster, an rboost estimator or a dict of parameters first, "
            f"got {type(model).__name__}"
        )
    estimator = cast("Estimator", copy.copy(model))
    return estimator, *estimator._read(X, y, sample_weight, **columns)


def _strata(
    stratified: bool | None, objective: Builtin | Objective, labels: Floats
) -> Array | None:
    if stratified is None:
        is_for_classes = (
            objective.name in ("logistic", "softmax", "hinge")
            if isinstance(objective, Builtin)
            else objective.link in ("logit", "softmax") or np.isin(labels, (0, 1)).all()
        )
        stratified = bool(is_for_classes and (labels == np.round(labels)).all())
    if not stratified:
        return None
    return labels if labels.ndim == 1 else np.unique(labels, axis=0, return_inverse=True)[1].ravel()


def _out_of_fold(predictions: list[Floats], splits: list[Split], n_rows: int) -> Floats:
    held = np.concatenate([rows for _, rows in splits])
    totals = np.zeros((n_rows, *predictions[0].shape[1:]))
    np.add.at(totals, held, np.concatenate(predictions))
    counts = np.bincount(held, minlength=n_rows)
    means: Floats = (totals.T / np.where(counts > 0, counts, np.nan)).T
    return means
