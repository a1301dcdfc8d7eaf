"""XGBoost's Python interface on rboost's engine: ``import rboost.xgboost as xgb``.

Names, defaults and meanings are XGBoost's. `docs/xgboost.md` lists the differences.
"""

import importlib
from typing import TYPE_CHECKING, Any

from rboost.xgboost import callback, core
from rboost.xgboost._config import config_context, get_config, set_config
from rboost.xgboost.core import Booster, DMatrix, QuantileDMatrix
from rboost.xgboost.plotting import plot_importance, plot_tree, to_graphviz
from rboost.xgboost.training import cv, train

if TYPE_CHECKING:
    from rboost.xgboost.sklearn import XGBClassifier, XGBModel, XGBRanker, XGBRegressor

__all__ = [
    "Booster",
    "DMatrix",
    "QuantileDMatrix",
    "XGBClassifier",
    "XGBModel",
    "XGBRanker",
    "XGBRegressor",
    "callback",
    "config_context",
    "core",
    "cv",
    "get_config",
    "plot_importance",
    "plot_tree",
    "set_config",
    "to_graphviz",
    "train",
]
__version__ = "3.4.1"  # That of the interface, for scripts that test it.

_ABSENT = (
    "XGBRFClassifier",
    "XGBRFRegressor",
    "DataIter",
    "ExtMemQuantileDMatrix",
    "collective",
    "dask",
    "interpret",
    "spark",
)


def __getattr__(name: str) -> Any:
    if name in __all__ or name == "sklearn":  # scikit-learn is optional, and slow to import.
        module = importlib.import_module("rboost.xgboost.sklearn")
        return module if name == "sklearn" else getattr(module, name)
    if name in _ABSENT:
        raise AttributeError(f"rboost.xgboost does not support {name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


# A pickle names its class, and must outlive the private module that defines it.
Booster.__module__ = __name__
