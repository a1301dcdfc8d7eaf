"""Estimators for scikit-learn, each a thin layer over a `Booster`."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rboost._arrays import Array, Floats, is_dask, packed
from rboost._booster import Booster
from rboost._class_weights import weigher
from rboost._classes import Classes
from rboost._custom import Objective
from rboost._dataset import Dataset, as_dataset
from rboost._estimator import Estimator
from rboost._keywords import takes_parameters
from rboost._metrics import gauges
from rboost._params import thread_count
from rboost._predicting import in_memory, then
from rboost._scikit import ClassifierMixin, RegressorMixin, accuracy_score, available_if, r2_score
from rboost.objectives import Builtin, LambdaRank

__all__ = ["RBoostClassifier", "RBoostRanker", "RBoostRegressor"]


@takes_parameters
@dataclass(kw_only=True, eq=False, repr=False)
class RBoostRegressor(RegressorMixin, Estimator):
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

    _kind = "RBoostRegressor"

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², the share of the labels' variance that the predictions explain."""
        y, predicted, weights = in_memory(y, self.predict(X), sample_weight)
        return float(r2_score(y, predicted, sample_weight=weights))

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
class RBoostClassifier(ClassifierMixin, Estimator):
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
    _kind = "RBoostClassifier"

    @property
    def classes_(self) -> Array:
        """The sorted labels, or for many labels their column numbers."""
        self._require_fit()
        return self._classes.values

    def predict(self, X: Any, *, base_margin: Any = None) -> Array:
        """Predict the likeliest class, or for many labels a 0/1 column for each."""
        booster, classes = self._model_for(X)
        return then(classes.decide, booster.predict(X, raw=True, base_margin=base_margin))

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any, *, base_margin: Any = None) -> Floats:
        """Predict a probability for each of `classes_`, in an array of shape (n, classes)."""
        booster, classes = self._model_for(X)
        return then(classes.probabilities, booster.predict(X, base_margin=base_margin))

    def decision_function(self, X: Any, *, base_margin: Any = None) -> Floats:
        """Predict raw scores: of shape (n,) for two classes, and else (n, classes)."""
        booster, classes = self._model_for(X)
        return then(classes.margins, booster.predict(X, raw=True, base_margin=base_margin))

    def staged_predict(self, X: Any, *, base_margin: Any = None) -> Iterator[Array]:
        """Iterate over `predict` after each round."""
        booster, classes = self._model_for(X)
        return map(classes.decide, booster.staged_predict(X, raw=True, base_margin=base_margin))

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def staged_predict_proba(self, X: Any, *, base_margin: Any = None) -> Iterator[Floats]:
        """Iterate over `predict_proba` after each round."""
        booster, classes = self._model_for(X)
        return map(classes.probabilities, booster.staged_predict(X, base_margin=base_margin))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. With many labels, a row counts only if all are right."""
        y, predicted, weights = in_memory(y, self.predict(X), sample_weight)
        return float(accuracy_score(y, predicted, sample_weight=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        # Arrays in place of a private class, so that later versions open the pickle.
        state = dict(vars(self))
        if classes := state.get("_classes"):
            state["_classes"] = (classes.values, classes.indicator_dtype)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_classes" in state:
            self._classes = Classes(*state["_classes"])

    def _model_for(self, X: Any) -> tuple[Booster, Classes]:
        """Return trees and classes that belong together, even while another thread refits."""
        steady = copy.copy(self)
        return steady._booster_for(X), steady._classes

    def _read(
        self, X: Any, y: Any, sample_weight: Any, *, resume: bool = False, **columns: Any
    ) -> tuple[Booster, Dataset]:
        if isinstance(X, Dataset) or is_dask(X):
            booster, data = super()._read(X, y, sample_weight, **columns)
            self._classes = self._classes if resume else Classes.of_dataset(data)
            data = self._classes.encoded(data)
        else:  # A Dataset in memory cannot hold text labels.
            labels = Classes.read(y)
            self._classes = self._classes if resume else Classes.of(labels)
            booster, data = super()._read(X, self._classes.encode(labels), sample_weight, **columns)
        booster.objective = objective = self._classes.objective(self.objective, data)
        if self.eval_metric is None and isinstance(objective, Objective) and objective.loss is None:
            booster.eval_metric = "mlogloss" if objective.link == "softmax" else "logloss"
        return booster, data

    def _read_evaluation(self, entry: Any) -> Dataset:
        if isinstance(entry, Dataset) or is_dask(entry[0]):
            return self._classes.encoded(super()._read_evaluation(entry))
        return Dataset(entry[0], self._classes.encode(Classes.read(entry[1])))

    def _strata(self, data: Dataset) -> Array | None:
        return None if self._classes.is_multilabel else data._labels

    def _weigh(self, train: Dataset, *others: Dataset) -> list[Dataset]:
        if self.class_weight is None:
            return [train, *others]
        weigh = weigher(self.class_weight, self._classes, train)
        return [data._relabelled(weigh) for data in (train, *others)]


@takes_parameters
@dataclass(kw_only=True, eq=False, repr=False)
class RBoostRanker(Estimator):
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
    _kind = "RBoostRanker"

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, *, qid: Any = None) -> float:
        """Return the mean NDCG of the queries, with the gain of a `LambdaRank` objective."""
        data = _with_queries(as_dataset(X, y, sample_weight, qid=qid))
        predicted = self.predict(X)
        if is_dask(data):
            predicted, y, weights, qid = in_memory(
                predicted, data._given[1], data._weights, data._qid
            )
            data = Dataset(predicted[:, None], y, weights, qid=qid)
        objective = self.objective if isinstance(self.objective, LambdaRank) else LambdaRank()
        (ndcg,) = gauges("ndcg", objective, data, thread_count(self.n_jobs))
        return ndcg.measure(packed(predicted[None]))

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
