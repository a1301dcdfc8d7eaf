"""What the scikit-learn estimators share."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from rboost import _estimator_file, _model_file
from rboost._arrays import Array, Floats, is_dask, is_sparse
from rboost._booster import Booster
from rboost._dataset import Dataset, as_dataset
from rboost._evaluation import check_labels, is_same_data, named_entries
from rboost._features import Features
from rboost._fitted import History
from rboost._keywords import spell_checked
from rboost._learner import read_objective
from rboost._messages import blaming, warn
from rboost._params import NAMES, Parameters, checked
from rboost._parts import Parts
from rboost._scikit import BaseEstimator, check_is_fitted
from rboost._splitting import hold_out
from rboost._tree import Tree


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(Parameters, BaseEstimator):
    """Translates between scikit-learn's habits and a `Booster`."""

    validation_fraction: float | None = None
    _kind: ClassVar[str]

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
        booster._describe_owner = partial(_estimator_file.describe, draft)
        try:
            booster.fit(train, eval_set=sets, callbacks=callbacks, resume=resume)
        finally:
            del booster._describe_owner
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

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON, with any classes. `Booster.load` reads the file too."""
        steady = copy.copy(self)  # Another thread's fit may swap the trees and the classes.
        booster = copy.copy(steady._require_fit())
        booster._describe_owner = partial(_estimator_file.describe, steady)
        booster.save(path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a model that `save` wrote. No code in the file is run."""
        stored = _model_file.loads(Path(path).read_bytes())
        booster = Booster(**stored.parameters)._holding(stored.fitted)
        estimator = cls(**{name: getattr(booster, name) for name in NAMES})._holding(booster)
        _estimator_file.restore(estimator, stored.estimator)
        return estimator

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
    def trees_(self) -> Sequence[Tree]:
        """The trees, round after round, and within a round by output."""
        return self._require_fit().trees_

    @property
    def base_score_(self) -> float | Floats:
        """The starting raw score: a number, or an array with one for each output."""
        return self._require_fit().base_score_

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
        seed: Any = self.random_state
        if isinstance(seed, np.random.RandomState):
            booster.random_state = int(seed.randint(2**31 - 1))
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
                _warn_if_untransformed(name, entry, given[0])
        if self.validation_fraction is not None:
            if "validation" in entries:
                raise ValueError("validation_fraction takes the name 'validation' in eval_set")
            params = checked(booster)
            strata = self._strata(data)
            split = hold_out(self.validation_fraction, data, strata, params.random_state)
            parts = Parts(data)
            # The parts' errors would not have the caller's row numbers.
            check_labels(read_objective(params.objective, data), data, None, params.n_jobs)
            data, others["validation"] = map(parts.take, split)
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
        if not hasattr(type(X), "columns") and not isinstance(X, Dataset) and not is_dask(X):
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


def _warn_if_untransformed(name: str, entry: Any, X: Any) -> None:
    """Notice a pipeline, whose steps mostly turn a frame into an array but never see `eval_set`."""
    held = entry._given[0] if isinstance(entry, Dataset) else entry[0]
    if hasattr(type(held), "columns") and (isinstance(X, np.ndarray) or is_sparse(X)):
        warn(
            f"the evaluation set {name!r} is a data frame, but X is not. A Pipeline does not "
            "transform eval_set: transform it first, or set validation_fraction"
        )
