"""Tells a loss that is upside down, as a log-likelihood is.

As all scores move together, a negated convex loss is concave and falls both ways, so it has no
minimum. Nothing less is proof: a sound loss may be negative, concave in parts, or fall one way
without end, and a ramp loss falls both ways before it levels off.
"""

import math
from collections.abc import Callable
from itertools import pairwise

_DISTANCES = (0.0, 1.0, 6.0, 12.0, *(100.0**power for power in range(1, 12)))
# Log-odds of 12 are as good as certainty, and past them a loss often clips its probabilities.
_LOG_ODDS = _DISTANCES[:4]
ROUNDING = 1e-6
"""A slope, or a change in one, of this share of its terms' size may be rounding error."""


def is_upside_down(slope: Callable[[float, float], float], link: str) -> bool:
    """Whether a mean loss is concave and falls both ways, given its `slope` between two shifts.

    This goes downhill first and gives up where the slope eases. So a sound loss takes few calls,
    and is spared the far scores at which it might raise.
    """
    distances = _LOG_ODDS if link in ("logit", "softmax") else _DISTANCES
    downhill = -1 if slope(0.0, 1.0) > 0 else 1
    for side, last in ((downhill, 0.0), (-downhill, math.inf)):
        for near, far in pairwise(distances):
            rise = side * slope(side * near, side * far)
            if rise >= last + ROUNDING * abs(last):
                return False
            if not math.isfinite(rise):
                break
            last = rise
        if last >= 0:
            return False
    return True
