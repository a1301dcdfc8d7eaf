"""Plots, which need the ``plot`` extra.

Each takes a `Booster` or an estimator, draws on `ax` or else on a new figure, and returns the
matplotlib `Axes`.
"""

from rboost._messages import require

require("matplotlib", "plot")

from rboost.plot._features import importances, shap_summary, split_values  # noqa: E402
from rboost.plot._fit import learning_curve, predictions, staged_predictions  # noqa: E402
from rboost.plot._tree import tree  # noqa: E402

__all__ = [
    "importances",
    "learning_curve",
    "predictions",
    "shap_summary",
    "split_values",
    "staged_predictions",
    "tree",
]
