"""The built-in objectives.

`Booster` takes each by name, such as ``"quantile"``, or as an object with settings, such as
``Quantile([0.1, 0.5, 0.9])``.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from rboost._messages import unknown
from rboost._scalars import choice, flag, positive, real, whole

__all__ = [
    "AFT",
    "AbsoluteError",
    "Cox",
    "Gamma",
    "Hinge",
    "Huber",
    "LambdaRank",
    "Logistic",
    "Pairwise",
    "Poisson",
    "Quantile",
    "Softmax",
    "SquaredError",
    "SquaredLogError",
    "Tweedie",
]


@dataclass(frozen=True)
class Builtin:
    """An objective that the engine computes."""

    name: ClassVar[str]
    _metric: ClassVar[str]  # The one that is measured when `eval_metric` is None.

    def __post_init__(self) -> None:
        # Plain values, so that equal settings compare equal and can be written as JSON.
        for setting, value in self._checked().items():
            object.__setattr__(self, setting, value)

    def _checked(self) -> dict[str, Any]:
        return {}

    def _to_dict(self) -> dict[str, Any]:
        """Return the name and settings, as the engine and model files hold them."""
        return {"name": self.name, **asdict(self)}

    @staticmethod
    def _named(name: str, **settings: Any) -> "Builtin":
        """Make the objective that has this name."""
        classes = {cls.name: cls for cls in Builtin.__subclasses__()}
        if name not in classes:
            public = [known for known, cls in classes.items() if cls.__name__ in __all__]
            raise ValueError(unknown("objective", name, public))
        return classes[name](**settings)


@dataclass(frozen=True)
class SquaredError(Builtin):
    """Half the squared error, which predicts the mean of each label column."""

    name = "squared_error"
    _metric = "rmse"


@dataclass(frozen=True)
class AbsoluteError(Builtin):
    """The absolute error, which predicts the median of each label column."""

    name = "absolute_error"
    _metric = "mae"


@dataclass(frozen=True)
class Huber(Builtin):
    """Squared error for small errors, and absolute error for large ones.

    Parameters
    ----------
    delta : float
        The error at which the two meet, in the units of the labels.
    """

    name = "huber"
    _metric = "huber"
    delta: float = 1.0

    def _checked(self) -> dict[str, Any]:
        return {"delta": positive("delta", self.delta)}


@dataclass(frozen=True)
class Quantile(Builtin):
    """The pinball loss, which predicts quantiles.

    Parameters
    ----------
    quantiles : float or sequence of float
        Above 0 and below 1, in rising order. Each is an output, and they never cross.
    """

    name = "quantile"
    _metric = "pinball"
    quantiles: float | Sequence[float] = 0.5

    def _checked(self) -> dict[str, Any]:
        given = np.atleast_1d(np.array(self.quantiles, dtype=object))
        quantiles = [real("quantiles", quantile) for quantile in given]
        if not quantiles or not all(0 < quantile < 1 for quantile in quantiles):
            raise ValueError(f"quantiles must be above 0 and below 1, got {self.quantiles!r}")
        if quantiles != sorted(set(quantiles)):
            raise ValueError(f"quantiles must be in rising order, got {self.quantiles!r}")
        return {"quantiles": tuple(quantiles)}


@dataclass(frozen=True)
class SquaredLogError(Builtin):
    """Half the squared error of ``log(1 + y)``, for labels of at least 0."""

    name = "squared_log_error"
    _metric = "rmsle"


@dataclass(frozen=True)
class UnlinkedSquaredLogError(Builtin):
    """XGBoost's form of `SquaredLogError`, with no link, by which an imported model trains on."""

    name = "unlinked_squared_log_error"
    _metric = "rmsle"


@dataclass(frozen=True)
class Poisson(Builtin):
    """The Poisson likelihood of counts. An exposure goes in `base_margin`, as its log."""

    name = "poisson"
    _metric = "poisson_deviance"


@dataclass(frozen=True)
class Gamma(Builtin):
    """The gamma likelihood, which predicts the mean of amounts above 0."""

    name = "gamma"
    _metric = "gamma_deviance"


@dataclass(frozen=True)
class Tweedie(Builtin):
    """The Tweedie likelihood, which predicts the mean of amounts that are often 0.

    Parameters
    ----------
    power : float
        The variance grows as this power of the mean: from 1 (Poisson) to 2 (gamma).
    """

    name = "tweedie"
    _metric = "tweedie_deviance"
    power: float = 1.5

    def _checked(self) -> dict[str, Any]:
        if not 1 <= real("power", self.power) <= 2:
            raise ValueError(f"power must be between 1 and 2, got {self.power}")
        return {"power": float(self.power)}


@dataclass(frozen=True)
class Logistic(Builtin):
    """Log loss on labels from 0 to 1, which predicts a probability for each label column."""

    name = "logistic"
    _metric = "logloss"


@dataclass(frozen=True)
class Hinge(Builtin):
    """The hinge loss on labels 0 and 1, which predicts 0 or 1 for each label column."""

    name = "hinge"
    _metric = "error"


@dataclass(frozen=True)
class Softmax(Builtin):
    """Log loss on class numbers from 0, which predicts a probability for each class.

    Parameters
    ----------
    n_classes : int, optional
        By default, one more than the largest training label.
    """

    name = "softmax"
    _metric = "mlogloss"
    n_classes: int | None = None

    def _checked(self) -> dict[str, Any]:
        given = self.n_classes
        return {"n_classes": None if given is None else whole("n_classes", given, 2)}


@dataclass(frozen=True)
class LambdaRank(Builtin):
    """LambdaMART, which orders the rows of each `qid` by their labels.

    Parameters
    ----------
    metric : {"ndcg", "map"}
        What to maximise. For MAP, any label above 0 is relevant.
    gain : {"exponential", "linear"}
        A row's worth to NDCG: ``2**y - 1`` for labels up to 31, or ``y``.
    top : int
        A pair counts if one of its rows is now in these first places.
    normalize : bool
        Weigh pairs with close scores more, and queries with many pairs less.
    """

    name = "lambdarank"
    metric: Literal["ndcg", "map"] = "ndcg"
    _: KW_ONLY
    gain: Literal["exponential", "linear"] = "exponential"
    top: int = 32
    normalize: bool = True

    @property
    def _metric(self) -> str:  # type: ignore[override]
        return self.metric

    def _checked(self) -> dict[str, Any]:
        choice("metric", self.metric, ("ndcg", "map"))
        choice("gain", self.gain, ("exponential", "linear"))
        return _pair_settings(self)


@dataclass(frozen=True, kw_only=True)
class Pairwise(Builtin):
    """The logistic loss of each pair of rows in a `qid` whose labels differ.

    Parameters
    ----------
    top, normalize
        As for `LambdaRank`.
    """

    name = "pairwise"
    _metric = "ndcg"
    top: int = 32
    normalize: bool = True

    def _checked(self) -> dict[str, Any]:
        return _pair_settings(self)


@dataclass(frozen=True)
class Cox(Builtin):
    """Cox's partial likelihood, which predicts hazard ratios.

    `y` has two columns, the time and 1 for an event or 0 if censored; or it has one, in which
    censored times are negated.
    """

    name = "cox"
    _metric = "cox_nll"


@dataclass(frozen=True)
class AFT(Builtin):
    """The accelerated failure time model, ``log(time) = raw + scale * noise``.

    `y` has two columns, the lower and upper bounds of each time, which may be 0 and infinity; or
    it has one of exact times. The prediction is the time ``exp(raw)``.

    Parameters
    ----------
    distribution : {"normal", "logistic", "extreme"}
        That of the noise, which makes times log-normal, log-logistic or Weibull.
    scale : float
        The spread of the noise.
    """

    name = "aft"
    _metric = "aft_nll"
    distribution: Literal["normal", "logistic", "extreme"] = "normal"
    scale: float = 1.0

    def _checked(self) -> dict[str, Any]:
        choice("distribution", self.distribution, ("normal", "logistic", "extreme"))
        return {"scale": positive("scale", self.scale)}


def _pair_settings(objective: LambdaRank | Pairwise) -> dict[str, Any]:
    top, normalize = whole("top", objective.top, 1), flag("normalize", objective.normalize)
    return {"top": top, "normalize": normalize}
