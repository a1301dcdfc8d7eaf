"""The names that scripts take from ``xgboost.core``."""

from rboost.xgboost._booster import Booster
from rboost.xgboost._matrix import DMatrix, QuantileDMatrix

__all__ = ["Booster", "DMatrix", "QuantileDMatrix", "XGBoostError"]

XGBoostError = ValueError
