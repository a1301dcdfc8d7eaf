"""What XGBoost's scikit-learn estimators share."""

import inspect
import json
from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np

from rboost._arrays import Array
from rboost._calling import name_of
from rboost._scikit import BaseEstimator, NotFittedError
from rboost.xgboost._booster import Booster, Function
from rboost.xgboost._matrix import DMatrix
from rboost.xgboost._task import Task
from rboost.xgboost.callback import TrainingCallback
from rboost.xgboost.training import train

# The keywords that go to `train` as parameters, where None leaves the default.
_BOOSTER_KEYWORDS = (
    *("base_score", "booster", "colsample_bylevel", "colsample_bynode", "colsample_bytree"),
    *("device", "eval_metric", "gamma", "grow_policy", "interaction_constraints", "learning_rate"),
    *("max_bin", "max_cat_threshold", "max_cat_to_onehot", "max_delta_step", "max_depth"),
    *("max_leaves", "min_child_weight", "monotone_constraints", "multi_strategy", "n_jobs"),
    *("num_parallel_tree", "objective", "random_state", "reg_alpha", "reg_lambda"),
    *("sampling_method", "scale_pos_weight", "subsample", "tree_method", "validate_parameters"),
    "verbosity",
)
_OWN_KEYWORDS = {
    "callbacks": None,
    "early_stopping_rounds": None,
    "enable_categorical": True,
    "feature_types": None,
    "feature_weights": None,
    "importance_type": None,
    "missing": np.nan,
    "n_estimators": None,
}
_DEFAULTS = dict.fromkeys(_BOOSTER_KEYWORDS) | _OWN_KEYWORDS


class XGBModel(BaseEstimator):
    """What the estimators share. They take XGBoost's keywords, and any of its parameters.

    An `objective` may be ``f(y_true, raw) -> (gradient, hessian)``, and an `eval_metric` may be
    ``f(y_true, y_pred)``. After early stopping, predictions use the rounds up to the best.
    """

    _default_objective: ClassVar[str] = "reg:squarederror"
    _kind: ClassVar[str] = "regressor"
    objective: Any
    eval_metric: Any
    n_estimators: int | None
    n_jobs: int | None
    missing: float
    importance_type: str | None
    early_stopping_rounds: int | None
    callbacks: Sequence[TrainingCallback] | None
    _Booster: Booster

    def __init__(self, **params: Any) -> None:
        self.kwargs = {name: value for name, value in params.items() if name not in _DEFAULTS}
        for name, default in self._defaults().items():
            setattr(self, name, params.get(name, default))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the keywords, with a subclass's own."""
        names = [*_DEFAULTS, *self._get_param_names()]
        return {name: getattr(self, name) for name in names} | self.kwargs

    def set_params(self, **params: Any) -> Self:
        """Change keywords, and the fitted booster's parameters."""
        for name, value in params.items():
            if name in _DEFAULTS or name in self._get_param_names():
                setattr(self, name, value)
            else:
                self.kwargs = self.kwargs | {name: value}
        if self.__sklearn_is_fitted__():
            given = self.get_xgb_params()
            self._Booster.set_param(
                {k: given[k] for k in params.keys() - {"objective"} if k in given}
            )
        return self

    def get_xgb_params(self) -> dict[str, Any]:
        """Return the parameters for `train`."""
        params = {name: getattr(self, name) for name in _BOOSTER_KEYWORDS} | self.kwargs
        if self.objective is None or callable(self.objective):
            params["objective"] = self._default_objective
        params["eval_metric"] = [m for m in self._metrics() if not callable(m)] or None
        return params

    def get_num_boosting_rounds(self) -> int:
        """Return `n_estimators`, which is 100 by default."""
        return 100 if self.n_estimators is None else self.n_estimators

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        feature_weights: Any = None,
    ) -> Self:
        """Train. The sets of `eval_set` are named ``validation_0``, ``validation_1`` and so on."""
        fields = {
            "weight": (sample_weight, sample_weight_eval_set),
            "base_margin": (base_margin, base_margin_eval_set),
            "feature_weights": (feature_weights, None),
        }
        return self._fit(X, y, fields, eval_set, verbose, xgb_model)

    def predict(
        self,
        X: Any,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
    ) -> Array:
        """Predict values, or with `output_margin`, raw scores."""
        return self.get_booster().inplace_predict(
            self._features(X),
            iteration_range=self._rounds(iteration_range),
            predict_type="margin" if output_margin else "value",
            missing=self.missing,
            validate_features=validate_features,
            base_margin=base_margin,
        )

    def apply(self, X: Any, iteration_range: tuple[int, int] | None = None) -> Array:
        """Find each row's leaf in each tree."""
        data = DMatrix(self._features(X), missing=self.missing)
        rounds = self._rounds(iteration_range)
        return self.get_booster().predict(data, pred_leaf=True, iteration_range=rounds)

    def get_booster(self) -> Booster:
        """Return the fitted `Booster`."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("need to call fit or load_model beforehand")
        return self._Booster

    def evals_result(self) -> dict[str, dict[str, list[float]]]:
        """Return each metric's values on each evaluation set."""
        if not getattr(self, "evals_result_", None):
            raise ValueError("there is no evaluation result: fit with an eval_set")
        return self.evals_result_

    def save_model(self, fname: str | PathLike[str]) -> None:
        """Write a file that XGBoost's estimator of this kind loads too."""
        booster = self.get_booster().copy()
        booster.set_attr(scikit_learn=json.dumps({"_estimator_type": self._kind}))
        booster.save_model(fname)

    def load_model(self, fname: str | PathLike[str] | bytes | bytearray) -> None:
        """Read an XGBoost model."""
        booster = Booster({"n_jobs": self.n_jobs}, model_file=fname)
        kind = json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type", self._kind)
        if kind != self._kind:
            raise TypeError(f"the file holds a {kind}, but this is a {self._kind}")
        booster.set_attr(scikit_learn=None)
        self._Booster, self.objective = booster, Task(booster._params).name

    @property
    def best_iteration(self) -> int:
        """The best round under early stopping, counted from 0."""
        return self.get_booster().best_iteration

    @property
    def best_score(self) -> float:
        """The watched metric in the best round."""
        return self.get_booster().best_score

    @property
    def n_features_in_(self) -> int:
        """The number of features."""
        return self.get_booster().num_features()

    @property
    def feature_names_in_(self) -> Array:
        """The column names, if the model was fitted on a frame."""
        if (names := self.get_booster().feature_names) is None:
            raise AttributeError("feature_names_in_ is defined only when X has column names")
        return np.array(names, dtype=object)

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of `importance_type`, which by default is the mean gain."""
        booster = self.get_booster()
        scores = booster.get_score(importance_type=self.importance_type or "gain")
        shares = np.array([scores.get(name, 0) for name in booster._names("")], np.float32)
        return np.asarray(shares / (shares.sum() or 1))

    @property
    def intercept_(self) -> Array:
        """XGBoost's ``base_score``."""
        booster = self.get_booster()
        margin = np.array(booster._require_fit().model.base_score)
        return Task(booster._params).objective.to_base_score(margin).astype(np.float32)

    def __sklearn_is_fitted__(self) -> bool:
        return "_Booster" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        defaults = self._defaults()
        given = {k: v for k, v in self.get_params().items() if repr(v) != repr(defaults.get(k))}
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in given.items())})"

    def _defaults(self) -> dict[str, Any]:
        return _DEFAULTS | {"objective": self._default_objective}

    def _fit(
        self,
        X: Any,
        y: Any,
        fields: dict[str, tuple[Any, Sequence[Any] | None]],
        eval_set: Sequence[tuple[Any, Any]] | None,
        verbose: bool | int | None,
        xgb_model: Any,
    ) -> Self:
        """Train, where `fields` has each of a DMatrix's for the training and evaluation sets."""
        if y is None:
            raise ValueError("this estimator requires y to be passed, but the target y is None")
        shared = ("missing", "enable_categorical", "feature_types", "feature_weights")
        options = {name: getattr(self, name) for name in shared}

        def matrix(X: Any, y: Any, info: dict[str, Any]) -> DMatrix:
            return DMatrix(X, y, **options | {k: v for k, v in info.items() if v is not None})

        for name, (_, each) in fields.items():
            if each is not None and len(each) != len(eval_set or ()):
                raise ValueError(f"give one {name} for each evaluation set")
        params = self._params_for(y)
        own = {name: values for name, (values, _) in fields.items()}
        data, evals = matrix(X, y, own), []
        for at, (X_held, y_held) in enumerate(eval_set or ()):
            info = {name: None if each is None else each[at] for name, (_, each) in fields.items()}
            is_train = X_held is X and y_held is y and all(info[k] is own[k] for k in own)
            evals.append((data if is_train else matrix(X_held, y_held, info), f"validation_{at}"))
        functions = [self._metric(metric) for metric in self._metrics() if callable(metric)]
        results: dict[str, Any] = {}
        self._Booster = train(
            params,
            data,
            self.get_num_boosting_rounds(),
            evals,
            _on_matrix(self.objective) if callable(self.objective) else None,
            early_stopping_rounds=self.early_stopping_rounds,
            evals_result=results,
            verbose_eval=verbose,
            xgb_model=xgb_model.get_booster() if isinstance(xgb_model, XGBModel) else xgb_model,
            callbacks=self.callbacks,
            custom_metric=(lambda *pair: [f(*pair) for f in functions]) if functions else None,
        )
        self.evals_result_: dict[str, dict[str, list[float]]] = results
        return self

    def _features(self, X: Any) -> Any:
        return X

    def _params_for(self, y: Any) -> dict[str, Any]:
        return self.get_xgb_params()

    def _metrics(self) -> list[Any]:
        given = self.eval_metric
        return list(given) if isinstance(given, list | tuple) else [given] * (given is not None)

    def _metric(self, function: Callable[..., Any]) -> Function:
        return lambda scores, data: (name_of(function), _on_matrix(function)(scores, data))

    def _rounds(self, given: tuple[int, int] | None) -> tuple[int, int]:
        if given is not None and given[1]:
            return given
        best = self.get_booster().attr("best_iteration")
        return (0, 0 if best is None else int(best) + 1)


def _on_matrix(function: Callable[..., Any]) -> Function:
    """Call ``function(y_true, scores)``, with ``sample_weight`` if the data has weights."""

    def call(scores: Array, data: DMatrix) -> Any:
        if not len(weights := data.get_weight()):
            return function(data.get_label(), scores)
        named = inspect.signature(function).parameters
        if "sample_weight" not in named and all(p.kind != p.VAR_KEYWORD for p in named.values()):
            raise ValueError(
                f"the data has weights, but {name_of(function)}() takes no sample_weight"
            )
        return function(data.get_label(), scores, sample_weight=weights)

    return call
