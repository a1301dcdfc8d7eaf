"""Fast gradient-boosted trees, and the best place to write your own loss."""

from rboost import _core, objectives
from rboost._booster import Booster
from rboost._checking import check_objective
from rboost._custom import Objective
from rboost._dataset import Dataset
from rboost._metrics import Metric
from rboost._tree import Tree

__all__ = ["Booster", "Dataset", "Metric", "Objective", "Tree", "check_objective", "objectives"]
__version__: str = _core.__version__

_core.simd_level()  # Refuses an unknown RBOOST_SIMD.
