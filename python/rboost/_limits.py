"""The engine's limits on a fit, checked before anything of that size is allocated."""

import math

from rboost._core import MAX_OUTPUTS, MAX_ROWS, MAX_SCORES


def check_size(shape: tuple[int, ...]) -> None:
    """Refuse labels or scores of shape (n,) or (n, k) that no fit could take."""
    n_rows, n_outputs = math.prod(shape[:1]), math.prod(shape[1:])
    for count, what, limit in (
        (n_rows, "rows", MAX_ROWS),
        (n_outputs, "outputs or label columns", MAX_OUTPUTS),
        (n_rows * n_outputs, "rows times outputs", MAX_SCORES),
    ):
        if count > limit:
            raise ValueError(f"the data has {count} {what}, which is past the limit of {limit}")
