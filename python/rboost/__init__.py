"""Fast gradient-boosted trees that train on any loss written in NumPy."""

import importlib
from typing import TYPE_CHECKING, Any

from rboost import _core, callbacks, objectives
from rboost._booster import Booster, NotFittedError
from rboost._checking import check_objective
from rboost._custom import Objective
from rboost._cv import CVResult, cv
from rboost._dataset import Dataset
from rboost._messages import unknown
from rboost._metrics import Metric
from rboost._tree import Tree

__all__ = [
    "Booster",
    "CVResult",
    "Dataset",
    "Metric",
    "NotFittedError",
    "Objective",
    "Tree",
    "callbacks",
    "check_objective",
    "cv",
    "objectives",
]
__version__: str = _core.__version__

# These load on first use. They are not in __all__, so that `import *` needs no extra.
_ESTIMATORS = ("RBoostClassifier", "RBoostRanker", "RBoostRegressor")
_MODULES = ("plot", "sklearn", "xgboost")

if TYPE_CHECKING:
    from rboost.sklearn import RBoostClassifier as RBoostClassifier
    from rboost.sklearn import RBoostRanker as RBoostRanker
    from rboost.sklearn import RBoostRegressor as RBoostRegressor
else:

    def __getattr__(name: str) -> Any:
        if name in _ESTIMATORS:
            return getattr(importlib.import_module("rboost.sklearn"), name)
        if name in _MODULES:
            return importlib.import_module(f"rboost.{name}")
        known = [*__all__, *_ESTIMATORS, *_MODULES]
        raise AttributeError(f"rboost has an {unknown('attribute', name, known)}")


# A pickle names its classes, and must outlive the private modules that define them.
for _class in (Booster, CVResult, Dataset, Metric, NotFittedError, Objective, Tree):
    _class.__module__ = __name__

_core.simd_level()  # Refuses an unknown RBOOST_SIMD.
