"""Checks of single settings. Each returns the plain Python value."""

import math
import numbers
import reprlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from rboost._messages import unknown


def whole(name: str, value: Any, least: int = 0) -> int:
    """Check that `value` is an integer from `least` up."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if not least <= int(value) < 2**63:
        raise ValueError(f"{name} must be at least {least} and below 2**63, got {value}")
    return int(value)


def real(name: str, value: Any) -> float:
    """Check that `value` is a finite number."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    with suppress(OverflowError):
        if math.isfinite(value):
            return float(value)
    raise ValueError(f"{name} must be finite, got {value}")


def positive(name: str, value: Any) -> float:
    """Check that `value` is a finite number above 0."""
    if real(name, value) <= 0:
        raise ValueError(f"{name} must be above 0, got {value}")
    return float(value)


def choice(name: str, value: Any, choices: Sequence[str]) -> str:
    """Check that `value` is one of the `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(unknown(name, value, choices))
    return str(value)


def flag(name: str, value: Any) -> bool:
    """Check that `value` is True or False."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {reprlib.repr(value)}")
    return bool(value)
