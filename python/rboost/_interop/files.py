"""What the readers and writers share: errors for bad files, and writes that fail whole."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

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


def write_whole(path: Path, content: bytes) -> None:
    """Write a file. If that fails, one already at `path` stays as it was."""
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(content)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
