"""Gradient boosting in plain NumPy, written to be read beside the formulas.

It shares no code with the engine, and the tests compare whole trees between the two. Read
`losses`, `gain`, `thresholds`, `splits`, `tree` and `boosting` in that order, then `categories`.
"""

from reference.boosting import Settings, boost
from reference.tree import as_arrays

__all__ = ["Settings", "as_arrays", "boost"]
