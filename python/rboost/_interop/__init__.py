"""Other libraries' model files, translated at the border so that there is one predictor."""

from rboost._interop.from_lightgbm import read_lightgbm
from rboost._interop.from_xgboost import read_xgboost
from rboost._interop.to_onnx import write_onnx
from rboost._interop.to_xgboost import write_xgboost

__all__ = ["read_lightgbm", "read_xgboost", "write_onnx", "write_xgboost"]
