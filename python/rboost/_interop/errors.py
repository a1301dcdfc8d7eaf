"""The errors of reading and writing model files."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


class UnsupportedError(ValueError):
    """The model is sound, but has no counterpart on the other side."""


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Report whatever a damaged file causes as one `ValueError`."""
    try:
        with np.errstate(all="ignore"):
            yield
    except UnsupportedError:
        raise
    except KeyError as error:
        raise ValueError(f"not a valid {what}: it lacks {error}") from None
    except (
        ArithmeticError,
        AttributeError,
        IndexError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(f"not a valid {what}: {error}") from None
