"""Estimators for scikit-learn, each a thin layer over a `Booster`."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from rboost._arrays import Array, Floats
from rboost._booster import Booster
from rboost._classes import Classes
from rboost._custom import Objective
from rboost._dataset import Dataset, as_dataset
from rboost._evaluation import is_same_data, named_entries
from rboost._features import Features
from rboost._fitted import History
from rboost._keywords import spell_checked, takes_parameters
from rboost._messages import require
from rboost._metrics import gauges
from rboost._params import NAMES, Parameters, checked, thread_count
from rboost._splitting import Parts, hold_out
from rboost._training import blaming
from rboost.objectives import Builtin

if TYPE_CHECKING:
    # scikit-learn has no types, and mypy would not see the fields of a class with untyped bases.
    class BaseEstimator:
        def __sklearn_tags__(self) -> Any: ...

    class ClassifierMixin: ...

    class RegressorMixin: ...

else:
    require("sklearn", "sklearn")
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

__all__ = ["RBoostClassifier", "RBoostRanker", "RBoostRegressor"]


@dataclass(kw_only=True, eq=False, repr=False)
class _Estimator(Parameters, BaseEstimator):
    validation_fraction: float | None = None

    @spell_checked
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        eval_set: Sequence[Any] | Mapping[str, Any] | None = None,
        base_margin: Any = None,
        qid: Any = None,
        extra: Mapping[str, Any] | None = None,
        callbacks: Iterable[Any] | None = None,
        resume: bool = False,
    ) -> Self:
        """Train the model. The arguments are those of `Booster.fit`."""
        draft = copy.copy(self)  # So that a fit that fails leaves this one as it was.
        previous = self.booster_._fitted if resume and self.__sklearn_is_fitted__() else None
        columns = {"base_margin": base_margin, "qid": qid, "extra": extra}
        booster, data = draft._read(X, y, sample_weight, resume=previous is not None, **columns)
        train, sets = draft._sets(booster, data, named_entries(eval_set), (X, y))
        booster._fitted = previous
        try:
            booster.fit(train, eval_set=sets, callbacks=callbacks, resume=resume)
        finally:
            if booster._fitted is not previous:  # An interrupted fit keeps its rounds too.
                vars(self).update(vars(draft), booster_=booster)
        return self

    def predict(self, X: Any, *, base_margin: Any = None) -> Array:
        """Predict, as `Booster.predict` does."""
        return self._booster_for(X).predict(X, base_margin=base_margin)

    def staged_predict(self, X: Any, *, base_margin: Any = None) -> Iterator[Array]:
        """Iterate over the predictions after each round."""
        return self._booster_for(X).staged_predict(X, base_margin=base_margin)

    def apply(self, X: Any) -> NDArray[np.int32]:
        """Find each row's leaf in each tree, as `Booster.apply` does."""
        return self._booster_for(X).apply(X)

    def shap_values(self, X: Any) -> Floats:
        """Share each row's raw score among its features, as `Booster.shap_values` does."""
        return self._booster_for(X).shap_values(X)

    def shap_interactions(self, X: Any) -> Floats:
        """Share each row's raw score among pairs, as `Booster.shap_interactions` does."""
        return self._booster_for(X).shap_interactions(X)

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the total gain."""
        return self._require_fit().feature_importances_

    @property
    def n_features_in_(self) -> int:
        """The number of features."""
        return self._require_fit().n_features_in_

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The column names. Only a model that was fitted on a frame has this attribute."""
        if (names := self._require_fit().feature_names_in_) is None:
            raise AttributeError("feature_names_in_ needs a model that was fitted on a data frame")
        return names

    @property
    def n_rounds_(self) -> int:
        """The number of rounds that the model keeps."""
        return self._require_fit().n_rounds_

    @property
    def best_iteration_(self) -> int | None:
        """The best round, counted from 0, or None without early stopping."""
        return self._require_fit().best_iteration_

    @property
    def history_(self) -> History:
        """Each metric's value on each evaluation set after each round run."""
        return self._require_fit().history_

    def __sklearn_is_fitted__(self) -> bool:
        return "booster_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    if TYPE_CHECKING:

        @property
        def booster_(self) -> Booster:
            """The fitted model."""

    def _read(
        self, X: Any, y: Any, sample_weight: Any, *, resume: bool = False, **columns: Any
    ) -> tuple[Booster, Dataset]:
        """Return the unfitted `Booster` and its data. This may set fitted attributes."""
        booster = Booster(**{name: getattr(self, name) for name in NAMES})
        return booster, as_dataset(X, y, sample_weight, **columns)

    def _read_evaluation(self, entry: Any) -> Dataset:
        return entry if isinstance(entry, Dataset) else Dataset(*entry)

    def _strata(self, data: Dataset) -> Array | None:
        return None

    def _weigh(self, train: Dataset, *others: Dataset) -> list[Dataset]:
        """Apply the weights that the training data implies, to it and to the other sets."""
        return [train, *others]

    def _sets(
        self, booster: Booster, data: Dataset, entries: dict[str, Any], given: tuple[Any, Any]
    ) -> tuple[Dataset, dict[str, Dataset]]:
        """Return the rows to train on, and the evaluation sets."""
        others = {}
        for name, entry in entries.items():
            if not is_same_data(entry, *given):
                with blaming(name):
                    others[name] = self._read_evaluation(entry)
        if self.validation_fraction is not None:
            if "validation" in entries:
                raise ValueError("validation_fraction takes the name 'validation' in eval_set")
            seed = checked(booster).random_state
            split = hold_out(self.validation_fraction, data, self._strata(data), seed)
            data, others["validation"] = map(Parts(data).take, split)
        elif not entries and self.early_stopping_rounds is not None:
            raise ValueError(
                "early_stopping_rounds needs an evaluation set: set validation_fraction, "
                "or pass eval_set= to fit"
            )
        train, *weighed = self._weigh(data, *others.values())
        return train, dict.fromkeys(entries, train) | dict(zip(others, weighed, strict=True))

    def _holding(self, booster: Booster) -> Self:
        twin = copy.copy(self)
        vars(twin)["booster_"] = booster
        return twin

    def _require_fit(self) -> Booster:
        check_is_fitted(self)
        return self.booster_

    def _booster_for(self, X: Any) -> Booster:
        """Return the model, with today's `n_jobs`. Refuse a wrong width in scikit-learn's words."""
        booster = self._require_fit()
        if not hasattr(type(X), "columns") and not isinstance(X, Dataset):
            found, expected = Features(X).n_columns, booster.n_features_in_
            if found != expected:
                raise ValueError(
                    f"X has {found} features, but {type(self).__name__} is expecting {expected} "
                    "features as input"
                )
        if booster.n_jobs != self.n_jobs:
            booster = copy.copy(booster)
            booster.n_jobs = self.n_jobs
        return booster


@takes_parameters
@dataclass(kw_only=True, eq=False, repr=False)
class RBoostRegressor(RegressorMixin, _Estimator):
    """Gradient-boosted trees for one label column or several.

    Parameters
    ----------
    validation_fraction : float or None
        Hold out this share of the rows as the last evaluation set, named ``"validation"``.

    Attributes
    ----------
    booster_ : Booster
        The fitted model.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _has_probabilities(classifier: "RBoostClassifier") -> bool:
    objective = classifier.objective
    if (objective.name if isinstance(objective, Builtin) else objective) == "hinge":
        raise AttributeError("the hinge objective gives no probabilities")
    return True


@takes_parameters
@dataclass(kw_only=True, eq=False, repr=False)
class RBoostClassifier(ClassifierMixin, _Estimator):
    """Gradient-boosted trees for classes of any type, or for a 0/1 column for each of many labels.

    Parameters
    ----------
    objective : str, object from `rboost.objectives`, callable, Objective or None
        None is ``"logistic"``, or ``"softmax"`` for more than two classes. A custom objective or
        metric sees positions in `classes_` as labels. Its raw scores are log-odds of shape (n,),
        or for more than two classes softmax scores of shape (n, classes).
    class_weight : dict, "balanced" or None
        Each class's weight, which multiplies `sample_weight` in training and in evaluation sets.
        ``"balanced"`` gives the classes equal total weights.
    validation_fraction : float or None
        Hold out this share of each class as the last evaluation set, named ``"validation"``.

    Attributes
    ----------
    booster_ : Booster
        The fitted model, whose classes are positions in `classes_`.
    classes_ : ndarray
        The sorted labels, or for many labels their column numbers.
    """

    objective: str | Builtin | Objective | Callable[..., Any] | None = None  # type: ignore[assignment]
    class_weight: Mapping[Any, float] | Sequence[Mapping[int, float]] | str | None = None

    @property
    def classes_(self) -> Array:
        """The sorted labels, or for many labels their column numbers."""
        self._require_fit()
        return self._classes.values

    def predict(self, X: Any, *, base_margin: Any = None) -> Array:
        """Predict the likeliest class, or for many labels a 0/1 column for each."""
        scores = self._booster_for(X).predict(X, raw=True, base_margin=base_margin)
        return self._classes.decide(scores)

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any, *, base_margin: Any = None) -> Floats:
        """Predict a probability for each of `classes_`, in an array of shape (n, classes)."""
        predictions = super().predict(X, base_margin=base_margin)
        return self._classes.probabilities(predictions)

    def decision_function(self, X: Any, *, base_margin: Any = None) -> Floats:
        """Predict raw scores: of shape (n,) for two classes, and else (n, classes)."""
        scores = self._booster_for(X).predict(X, raw=True, base_margin=base_margin)
        return self._classes.margins(scores)

    def staged_predict(self, X: Any, *, base_margin: Any = None) -> Iterator[Array]:
        """Iterate over `predict` after each round."""
        stages = self._booster_for(X).staged_predict(X, raw=True, base_margin=base_margin)
        return map(self._classes.decide, stages)

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def staged_predict_proba(self, X: Any, *, base_margin: Any = None) -> Iterator[Floats]:
        """Iterate over `predict_proba` after each round."""
        stages = super().staged_predict(X, base_margin=base_margin)
        return map(self._classes.probabilities, stages)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _read(
        self, X: Any, y: Any, sample_weight: Any, *, resume: bool = False, **columns: Any
    ) -> tuple[Booster, Dataset]:
        if isinstance(X, Dataset):
            X = as_dataset(X, y, sample_weight, **columns)
        labels = Classes.read(X._given[1] if isinstance(X, Dataset) else y)
        if not resume:
            self._classes = Classes.of(labels)
        if isinstance(X, Dataset):
            X = self._read_evaluation(X)
        else:
            y = self._classes.encode(labels)
        booster, data = super()._read(X, y, sample_weight, **columns)
        booster.objective = self._classes.objective(self.objective, data)
        if self.eval_metric is None and getattr(booster.objective, "loss", True) is None:
            booster.eval_metric = "mlogloss" if booster.objective.link == "softmax" else "logloss"
        return booster, data

    def _read_evaluation(self, entry: Any) -> Dataset:
        if not isinstance(entry, Dataset):
            return Dataset(entry[0], self._classes.encode(Classes.read(entry[1])))
        positions = self._classes.encode(entry._labels)
        is_same = np.array_equal(positions, entry._labels)
        return entry if is_same else entry._with(positions, entry._weights)

    def _strata(self, data: Dataset) -> Array | None:
        return None if self._classes.is_multilabel else data._labels

    def _weigh(self, train: Dataset, *others: Dataset) -> list[Dataset]:
        if self.class_weight is None:
            return [train, *others]
        weigh = self._classes.weigher(self.class_weight, train)
        return [data._with(data._labels, weigh(data)) for data in (train, *others)]


@takes_parameters
@dataclass(kw_only=True, eq=False, repr=False)
class RBoostRanker(_Estimator):
    """Gradient-boosted trees that order the rows of each query. `fit` and `score` need `qid`.

    Parameters
    ----------
    validation_fraction : float or None
        Hold out this share of the queries as the last evaluation set, named ``"validation"``.

    Attributes
    ----------
    booster_ : Booster
        The fitted model.
    """

    objective: str | Builtin | Objective | Callable[..., Any] = "lambdarank"

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, *, qid: Any = None) -> float:
        """Return the mean NDCG of the queries."""
        data = _with_queries(as_dataset(X, y, sample_weight, qid=qid))
        (ndcg,) = gauges("ndcg", Builtin.named("lambdarank"), data, thread_count(self.n_jobs))
        return ndcg.measure(self.predict(X)[None])

    def _read(
        self, X: Any, y: Any, sample_weight: Any, *, resume: bool = False, **columns: Any
    ) -> tuple[Booster, Dataset]:
        booster, data = super()._read(X, y, sample_weight, **columns)
        return booster, _with_queries(data)

    def _read_evaluation(self, entry: Any) -> Dataset:
        return _with_queries(super()._read_evaluation(entry))


def _with_queries(data: Dataset) -> Dataset:
    if data._qid is None:
        raise ValueError("ranking needs each row's query: pass qid=, or Dataset(X, y, qid=...)")
    return data
