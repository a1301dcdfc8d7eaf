"""The one place where the estimators import scikit-learn, so that its absence is explained."""

from typing import TYPE_CHECKING, Any

from rboost._messages import require

require("sklearn", "sklearn")

from sklearn.exceptions import NotFittedError  # noqa: E402
from sklearn.metrics import accuracy_score, r2_score  # noqa: E402
from sklearn.utils.class_weight import compute_class_weight  # noqa: E402
from sklearn.utils.metaestimators import available_if  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, column_or_1d  # noqa: E402

if TYPE_CHECKING:
    # scikit-learn has no types, and mypy would not see the fields of a class with untyped bases.
    class BaseEstimator:
        @classmethod
        def _get_param_names(cls) -> list[str]: ...

        def __sklearn_tags__(self) -> Any: ...

    class ClassifierMixin: ...

    class RegressorMixin: ...

else:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

__all__ = [
    "BaseEstimator",
    "ClassifierMixin",
    "NotFittedError",
    "RegressorMixin",
    "accuracy_score",
    "available_if",
    "check_classification_targets",
    "check_is_fitted",
    "column_or_1d",
    "compute_class_weight",
    "r2_score",
]
